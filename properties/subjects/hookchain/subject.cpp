#include "properties/subjects/hookchain/subject.h"

#include <torch/version.h>

#include <sstream>

#include "export.template.h"
#include "hookchain/hookchain.h"
#include "properties/subjects/hookchain/gradient.h"
#include "properties/subjects/hookchain/networks.h"
#include "properties/subjects/hookchain/torch_layers.h"

namespace hookproof {
namespace {

using hookchain::Call;
using TorchModule = torch::nn::Module;

const Layer& layer_of(TorchModule& module) { return dynamic_cast<Block&>(module).layer; }

struct Counter {
  std::string context;
  std::uint32_t uses = 0;
};

/// Base is hookchain::Hook or hookchain::AroundHook.
template <class Base>
class ProbeHook : public Base, public Probe {
 public:
  explicit ProbeHook(const Probe& probe) : Probe(probe) {
    if (has(Feature::state)) counters_ = this->template make_state<Counter>();
  }

  void attach(TorchModule& module) override { Probe::attach(layer_of(module)); }
  void detach(TorchModule& module) noexcept override { Probe::detach(layer_of(module)); }
  void reset(TorchModule& module) override { Probe::reset(layer_of(module)); }
  void unwind(Call& call) noexcept override { Probe::unwind(layer_of(call.module())); }
  void print(std::ostream& stream) const override { stream << "probe"; }

  void pre(Call& call) override {
    Value& value = call.arg<TensorAndValue>().value;
    value = Probe::pre(layer_of(call.module()), value, state());
  }

  void post(Call& call) override {
    Value& value = call.output<TensorAndValue>().value;
    value = Probe::post(layer_of(call.module()), value, state());
  }

 protected:
  State state() {
    const auto context = counters_ ? counters_->context() : std::nullopt;
    if (!context) return {};
    Counter& counter = *counters_->get();
    counter.context = context->name;
    return {counter.context, &counter.uses};
  }

 private:
  std::shared_ptr<hookchain::State<Counter>> counters_;
};

class AroundProbeHook : public ProbeHook<hookchain::AroundHook> {
 public:
  using ProbeHook::ProbeHook;

  void around(Call& call, const hookchain::Inner& inner) override {
    auto& input = call.arg<TensorAndValue>();
    torch::Tensor tensor = input.tensor;
    bool is_set = false;
    const auto inward = [&](Value argument) {
      // The argument is set only once, to check that inner() leaves the arguments unchanged.
      if (!std::exchange(is_set, true)) input.value = argument;
      inner();
      tensor = call.output<TensorAndValue>().tensor;
      return call.output<TensorAndValue>().value;
    };
    const Value value = Probe::around(layer_of(call.module()), input.value, inward, state());
    call.set_output(TensorAndValue{std::move(tensor), value});
  }
};

std::shared_ptr<hookchain::Hook> make_hook(const Probe& probe) {
  if (probe.has(Feature::around)) return std::make_shared<AroundProbeHook>(probe);
  return std::make_shared<ProbeHook<hookchain::Hook>>(probe);
}

/// One for each side of a clone.
using BothTwins = std::vector<Twins>;

class HookchainSubject : public Subject, public InspectableSubject {
 public:
  HookchainSubject(LayerNetwork network, std::size_t size, BothTwins& twins)
      : twins_(twins), network_(std::move(network)), hooked_(size, nullptr), trees_(size) {}

  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    return try_add(module, name, probe).has_value();
  }

  void remove(ModuleId module, const std::string& name, bool recurse) override {
    recurse ? tree(module).remove(name) : hooked(module).hooks().remove(name);
  }

  CallResult call(ModuleId module, Value input) override {
    const torch::Tensor tensor = torch::GradMode::is_enabled()
                                     ? network_.input().clone().requires_grad_()
                                     : network_.input();
    const TensorAndValue output = hooked(module)(TensorAndValue{tensor, input});
    latest_ = {module, tensor, output.tensor};
    return {output.value, network_.equals_twin(module, output.tensor)};
  }

  std::optional<ObservedChange> left_behind() override { return network_.first_change(); }

  std::optional<ObservedChange> wrong_gradient() override {
    return network_.wrong_gradient(latest_.module, latest_.input, latest_.output);
  }

  void reset(ModuleId module, bool recurse) override {
    recurse ? tree(module).reset() : hooked(module).hooks().reset();
  }

  void context(ModuleId module, const std::optional<std::string>& name) override {
    tree(module).set_context(name ? std::optional(hookchain::Context{*name}) : std::nullopt);
  }

  std::vector<HookId> list(ModuleId module) override {
    std::vector<HookId> hooks;
    for (const auto& name : hooked(module).hooks().names()) {
      const auto hook = find(module, name);
      if (!hook) throw std::runtime_error("'" + name + "' is listed, but lookup fails");
      hooks.push_back(*hook);
    }
    std::ostringstream printout;
    printout << hooked(module).hooks();
    const auto lines = static_cast<std::size_t>(std::ranges::count(printout.view(), '\n'));
    if (lines != hooks.size() + (hooks.empty() ? 0 : 1)) {
      throw std::runtime_error("the printout is not of the hooks that are listed");
    }
    return hooks;
  }

  std::optional<HookId> find(ModuleId module, const std::string& name) override {
    const auto hook = hooked(module).hooks().find(name);
    return hook ? std::optional(dynamic_cast<Probe&>(*hook).id()) : std::nullopt;
  }

  void in_context(ModuleId module, const std::string& name, const Body& body) override {
    const hookchain::ContextScope scope(tree(module), {name});
    body();
  }

  bool with_hook(ModuleId module, const std::string& name, const Probe& probe,
                 const Body& body) override {
    const auto handle = try_add(module, name, probe);
    if (!handle) return false;
    const hookchain::ScopedHook scope = *handle;
    body();
    return true;
  }

  bool reload(ModuleId module) override { return network_.reload(module); }

  std::unique_ptr<Subject> clone(const std::vector<Layer>& layers, bool /*saved*/) override {
    return std::make_unique<HookchainSubject>(
        LayerNetwork(network_, layers, twins_[layers.front().side() ? 1 : 0]), layers.size(),
        twins_);
  }

 private:
  std::optional<hookchain::Handle> try_add(ModuleId module, const std::string& name,
                                           const Probe& probe) {
    try {
      return hooked(module).hooks().add(name, make_hook(probe));
    } catch (const hookchain::DuplicateName&) {
      return std::nullopt;
    }
  }

  /// Holders and trees are made on first use, as in a program that hooks a model it already has.
  const hookchain::Hooked<Block>& hooked(ModuleId module) {
    if (hooked_[module].is_empty()) {
      hooked_[module] = network_.block(module);
      for (const auto& [parent, index] : network_.places(module)) {
        hookchain::hook_child<Block>(*network_.block(parent)->sequential(), index);
      }
    }
    return hooked_[module];
  }

  const hookchain::Tree& tree(ModuleId module) {
    auto& tree = trees_[module];
    return tree ? *tree : tree.emplace(network_.block(module));
  }

  BothTwins& twins_;
  LayerNetwork network_;
  struct {
    ModuleId module = 0;
    torch::Tensor input, output;
  } latest_;
  std::vector<hookchain::Hooked<Block>> hooked_;
  std::vector<std::optional<hookchain::Tree>> trees_;
};

class HookchainLibrary : public NetworkLibrary {
 public:
  HookchainLibrary() {
    add_hookchain_networks(*this);
    add_tree_network(*this);
  }

  [[nodiscard]] Versions versions() const override {
    return {{"hookchain", HOOKCHAIN_VERSION}, {"libtorch", TORCH_VERSION}};
  }

  [[nodiscard]] Traits traits() const override {
    using enum Feature;
    return {{pre,        around, post,       state,     always,      attach,  recurse,
             list,       find,   exceptions, reactions, exact_names, sharing, context_scope,
             hook_scope, grad,   reload,     clone,     drop,        ties,    thread},
            {.detach = Dialect::Detach::deferred,
             .copy = Dialect::Copy::bare,
             .teardown = Dialect::Teardown::detaches}};
  }

  void start(const std::string& name) override {
    NetworkLibrary::start(name);
    twins_ = {Twins(started_device(), 0), Twins(started_device(), 1)};
  }

  void set_grad(bool enabled) override { torch::GradMode::set_enabled(enabled); }

  std::unique_ptr<Subject> build(const std::vector<Layer>& layers) override {
    return std::make_unique<HookchainSubject>(LayerNetwork(layers, twins_.front()), layers.size(),
                                              twins_);
  }

  [[nodiscard]] Capabilities capabilities() const override {
    return {hookchain_gradient_words(), {}, NetworkLibrary::capabilities().networks};
  }

  std::unique_ptr<StatementSubject> build_for(Family /*family*/,
                                              const std::vector<Module>& modules) override {
    return make_gradient_subject(modules, started_device(), {watch_with_hookchain});
  }

 private:
  BothTwins twins_;
};

}  // namespace

std::unique_ptr<Library> load_hookchain() { return std::make_unique<HookchainLibrary>(); }

void register_hookchain(std::vector<CatalogueEntry>& subjects) {
  subjects.push_back({.name = "hookchain",
                      .summary = "our registry, on real LibTorch modules",
                      .load = load_hookchain,
                      .export_templates = {export_template},
                      .loads_at_once = true});
}

}  // namespace hookproof
