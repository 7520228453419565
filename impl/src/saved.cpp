// LibTorch's saved-tensor scopes accept only Python objects, and its only other extension point is
// the default autograd engine. Replacing that engine would disable Python's scopes. So StandIn is
// the default engine only in a thread that is inside a scope, and delegates to the real engine.
#include "hookchain/saved.h"

#include <ATen/SavedTensorHooks.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/variable.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

namespace hookchain {
namespace {

struct PackScope {
  Pack pack;
  bool packs_all = true;
  /// The number of Python's scopes that were open when this scope began.
  std::size_t python_scopes = 0;
  /// What the default engine is inside this scope.
  torch::autograd::Engine* engine = nullptr;
  /// Another thread may end the scope, and cannot reach this thread's list.
  mutable std::atomic<bool> is_open = true;
};

namespace autograd = torch::autograd;
using Scopes = std::vector<std::shared_ptr<const PackScope>>;

thread_local Scopes scopes;
std::atomic<autograd::Engine*> real_engine = nullptr;

std::size_t python_scopes() { return at::SavedTensorDefaultHooks::get_tls_state().stack.size(); }

void forget_ended_scopes() {
  std::erase_if(scopes, [](const auto& scope) { return !scope->is_open; });
}

/// Suspends this thread's scopes for the lifetime of the result.
auto suspend_scopes() {
  return c10::make_scope_exit(
      [held = std::exchange(scopes, {})]() mutable { scopes = std::move(held); });
}

/// Gives the tensor to the innermost scope that takes it. If there is none, it keeps the tensor.
class Packed : public autograd::SavedVariableHooks {
 public:
  explicit Packed(autograd::Engine& real) : real_(real) {}

  void call_pack_hook(const at::Tensor& tensor) override {
    counter_ = autograd::impl::version_counter(tensor);
    version_ = counter_.current_version();
    if (tensor.has_storage()) memory_ = tensor.storage().getWeakStorageImpl();
    const Scopes open = scopes;
    for (auto scope = open.rbegin(); scope != open.rend() && !unpack_; ++scope) {
      if (python_scopes() > (*scope)->python_scopes) break;
      unpack_ = (*scope)->pack((*scope)->packs_all ? tensor.detach() : tensor);
      if (counter_.current_version() != version_) throw ChangedByPack();
      if (!unpack_ && (*scope)->packs_all)
        throw std::logic_error("hookchain: a pack hook gave no way to unpack");
    }
    if (unpack_) return;
    if (const std::shared_ptr others = real_.get_default_saved_variable_hooks()) {
      others->call_pack_hook(tensor);
      unpack_ = [others] { return others->call_unpack_hook(); };
    } else {
      unpack_ = [kept = tensor.detach()] { return kept; };
    }
  }

  at::Tensor call_unpack_hook() override {
    at::Tensor tensor = unpack_();
    if (counter_.current_version() != version_ && memory_ && tensor.has_storage() &&
        tensor.storage().unsafeGetStorageImpl() == memory_->_unsafe_get_target()) {
      throw std::runtime_error(
          "hookchain: a tensor that the backward needs was changed in place after it was packed");
    }
    return tensor;
  }

 private:
  autograd::Engine& real_;
  Unpack unpack_;
  c10::VariableVersion counter_{c10::VariableVersion::DISABLED};
  std::uint32_t version_ = 0;
  std::optional<c10::weak_intrusive_ptr<c10::StorageImpl>> memory_;
};

/// Each real engine has its own, so an engine that delegates to an earlier default makes no loop.
class StandIn : public autograd::Engine {
 public:
  explicit StandIn(Engine& real) : real_(real) {}

  static StandIn& of(Engine& real) {
    // Never destroyed, like LibTorch's own, whose threads may outlive main.
    static auto* const all = new std::map<const Engine*, StandIn>;
    static std::mutex mutex;
    thread_local StandIn* latest = nullptr;
    if (latest && &latest->real_ == &real) return *latest;
    const std::lock_guard lock(mutex);
    return *(latest = &all->try_emplace(&real, real).first->second);
  }

  std::unique_ptr<autograd::SavedVariableHooks> get_default_saved_variable_hooks() override {
    if (scopes.empty() || scopes.back()->engine != this ||
        python_scopes() > scopes.back()->python_scopes)
      return real_.get_default_saved_variable_hooks();
    return std::make_unique<Packed>(real_);
  }

  autograd::variable_list execute(const autograd::edge_list& roots,
                                  const autograd::variable_list& inputs, bool keep_graph,
                                  bool create_graph, bool accumulate_grad,
                                  const autograd::edge_list& outputs) override {
    const auto outside = suspend_scopes();
    return real_.execute(roots, inputs, keep_graph, create_graph, accumulate_grad, outputs);
  }

  c10::intrusive_ptr<at::ivalue::Future> execute_with_graph_task(
      const std::shared_ptr<autograd::GraphTask>& task, decltype(autograd::Edge::function) root,
      autograd::InputBuffer&& inputs) override {
    const auto outside = suspend_scopes();
    return real_.execute_with_graph_task(task, std::move(root), std::move(inputs));
  }

  std::unique_ptr<autograd::AnomalyMetadata> make_anomaly_metadata() override {
    return real_.make_anomaly_metadata();
  }

#if __has_include(<torch/csrc/autograd/python_node_creation_hook.h>)
  std::vector<std::unique_ptr<autograd::NodeCreationHook>> get_node_creation_hooks() override {
    return real_.get_node_creation_hooks();
  }
#endif

 private:
  Engine& real_;
};

autograd::Engine& choose_engine() {
  forget_ended_scopes();
  return scopes.empty() ? *real_engine : *scopes.back()->engine;
}

void close_scope(const PackScope& scope) {
  if (!scopes.empty() && scopes.back().get() == &scope &&
      &autograd::Engine::get_default_engine() != scope.engine) {
    TORCH_WARN(
        "hookchain: the autograd engine was replaced inside a SavedTensorScope, which packed "
        "nothing after that. Replace the engine before the scope begins.");
  }
  scope.is_open = false;
  forget_ended_scopes();
}

}  // namespace

std::shared_ptr<void> detail::open_pack_scope(Pack pack, bool packs_all) {
  const auto scope = std::make_shared<PackScope>();
  scope->pack = std::move(pack);
  scope->packs_all = packs_all;
  scope->python_scopes = python_scopes();
  {
    // This is looked up each time, because importing torch into Python installs another engine.
    const auto outside = suspend_scopes();
    autograd::Engine& real = autograd::Engine::get_default_engine();
    if (real_engine != &real) real_engine = &real;
    scope->engine = &StandIn::of(real);
  }
  scopes.push_back(scope);
  if (&autograd::Engine::get_default_engine() != scope->engine)
    autograd::set_default_engine_stub(choose_engine);
  return {scope.get(), [scope](void*) { close_scope(*scope); }};
}

SavedTensorScope::SavedTensorScope(Pack pack) {
  if (!pack) throw std::invalid_argument("hookchain: a SavedTensorScope needs a pack function");
  scope_ = detail::open_pack_scope(std::move(pack), /*packs_all=*/true);
}

Pack save_on_cpu() {
  return [](const at::Tensor& tensor) -> Unpack {
    return [kept = tensor.cpu(), device = tensor.device()] { return kept.to(device); };
  };
}

}  // namespace hookchain
