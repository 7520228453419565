// LibTorch's saved-tensor scopes accept only Python objects, and its only other extension point is
// the default autograd engine. Replacing that engine would disable Python's scopes. So StandIn is
// the default engine only in a thread that is inside a scope, and delegates to the real engine.
#include "hookchain/saved.h"

#include <ATen/SavedTensorHooks.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/csrc/autograd/variable.h>

#include <atomic>
#include <optional>

namespace hookchain {

struct detail::PackScope {
  Pack pack;
  /// The number of Python's scopes that were open when this scope began.
  std::size_t python_scopes;
};

namespace {

namespace autograd = torch::autograd;
using Scopes = std::vector<std::shared_ptr<const detail::PackScope>>;

thread_local Scopes scopes;
std::atomic<autograd::Engine*> real_engine = nullptr;

std::size_t python_scopes() { return at::SavedTensorDefaultHooks::get_tls_state().stack.size(); }

/// Suspends this thread's scopes for the lifetime of the object.
class Outside {
 public:
  Outside() : held_(std::exchange(scopes, {})) {}
  Outside(const Outside&) = delete;
  Outside& operator=(const Outside&) = delete;
  ~Outside() { scopes = std::move(held_); }

 private:
  Scopes held_;
};

class Packed : public autograd::SavedVariableHooks {
 public:
  explicit Packed(std::shared_ptr<const detail::PackScope> scope) : scope_(std::move(scope)) {}

  void call_pack_hook(const at::Tensor& tensor) override {
    counter_ = autograd::impl::version_counter(tensor);
    version_ = counter_.current_version();
    if (tensor.has_storage()) memory_ = tensor.storage().getWeakStorageImpl();
    unpack_ = std::exchange(scope_, nullptr)->pack(tensor.detach());
    if (counter_.current_version() != version_) throw ChangedByPack();
    if (!unpack_) throw std::logic_error("hookchain: a pack hook gave no way to unpack");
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
  std::shared_ptr<const detail::PackScope> scope_;
  Unpack unpack_;
  c10::VariableVersion counter_{c10::VariableVersion::DISABLED};
  std::uint32_t version_ = 0;
  std::optional<c10::weak_intrusive_ptr<c10::StorageImpl>> memory_;
};

class StandIn : public autograd::Engine {
 public:
  std::unique_ptr<autograd::SavedVariableHooks> get_default_saved_variable_hooks() override {
    if (python_scopes() > scopes.back()->python_scopes)
      return real().get_default_saved_variable_hooks();
    return std::make_unique<Packed>(scopes.back());
  }

  autograd::variable_list execute(const autograd::edge_list& roots,
                                  const autograd::variable_list& inputs, bool keep_graph,
                                  bool create_graph, bool accumulate_grad,
                                  const autograd::edge_list& outputs) override {
    const Outside outside;
    return real().execute(roots, inputs, keep_graph, create_graph, accumulate_grad, outputs);
  }

  c10::intrusive_ptr<at::ivalue::Future> execute_with_graph_task(
      const std::shared_ptr<autograd::GraphTask>& task, decltype(autograd::Edge::function) root,
      autograd::InputBuffer&& inputs) override {
    const Outside outside;
    return real().execute_with_graph_task(task, std::move(root), std::move(inputs));
  }

  std::unique_ptr<autograd::AnomalyMetadata> make_anomaly_metadata() override {
    return real().make_anomaly_metadata();
  }

#if __has_include(<torch/csrc/autograd/python_node_creation_hook.h>)
  std::vector<std::unique_ptr<autograd::NodeCreationHook>> get_node_creation_hooks() override {
    return real().get_node_creation_hooks();
  }
#endif

 private:
  static Engine& real() { return *real_engine; }
};

autograd::Engine& choose_engine() {
  // Never destroyed, like LibTorch's own, whose threads may outlive main.
  static auto* const stand_in = new StandIn;
  return scopes.empty() ? *real_engine : *stand_in;
}

}  // namespace

SavedTensorScope::SavedTensorScope(Pack pack) {
  if (!pack) throw std::invalid_argument("hookchain: a SavedTensorScope needs a pack function");
  // This is looked up each time, because importing torch into Python installs another engine.
  if (scopes.empty()) real_engine = &autograd::Engine::get_default_engine();
  autograd::set_default_engine_stub(choose_engine);
  scope_ = scopes.emplace_back(std::make_shared<const detail::PackScope>(
      detail::PackScope{std::move(pack), python_scopes()}));
}

SavedTensorScope::~SavedTensorScope() { std::erase(scopes, scope_); }

Pack save_on_cpu() {
  return [](const at::Tensor& tensor) -> Unpack {
    return [kept = tensor.cpu(), device = tensor.device()] { return kept.to(device); };
  };
}

}  // namespace hookchain
