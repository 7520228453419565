// Fuzzes hookchain's chain and registry without LibTorch. They only point to a Module, so an empty
// class can replace it.
#include "fuzz/targets/target.h"
#include "hookchain/detail/frame.h"
#include "hookchain/registry.h"

class torch::nn::Module {};

namespace hookproof {
namespace {

using hookchain::Call;
using Registries = std::vector<std::shared_ptr<hookchain::Registry>>;

Value call_through(const Registries& registries, ModuleId module, Value input);

struct Plain : torch::nn::Module {
  Plain(Layer stands_for, const Registries& all) : layer(std::move(stands_for)), registries(all) {}
  [[nodiscard]] Value forward(Value value) const {
    value = layer.forward(value);
    for (const ModuleId child : layer.children()) value = call_through(registries, child, value);
    return value;
  }
  Layer layer;
  const Registries& registries;
};

Value call_through(const Registries& registries, ModuleId module, Value input) {
  const hookchain::Registry& registry = *registries[module];
  hookchain::detail::Frame<Plain, Value, Value> frame(static_cast<Plain&>(registry.module()),
                                                      {input});
  hookchain::detail::Access::run(registry, frame);
  return frame.take_output();
}

const Layer& layer_of(torch::nn::Module& module) { return static_cast<Plain&>(module).layer; }

template <class Base>
struct ProbeHook : Base, Probe {
  explicit ProbeHook(const Probe& probe) : Probe(probe) {}
  void attach(torch::nn::Module& module) override { Probe::attach(layer_of(module)); }
  void detach(torch::nn::Module& module) noexcept override { Probe::detach(layer_of(module)); }
  void unwind(Call& call) noexcept override { Probe::unwind(layer_of(call.module())); }
  void pre(Call& call) override {
    call.arg<Value>() = Probe::pre(layer_of(call.module()), call.arg<Value>());
  }
  void post(Call& call) override {
    call.output<Value>() = Probe::post(layer_of(call.module()), call.output<Value>());
  }
};

struct AroundProbeHook : ProbeHook<hookchain::AroundHook> {
  using ProbeHook::ProbeHook;
  void around(Call& call, const hookchain::Inner& inner) override {
    call.set_output(Probe::around(layer_of(call.module()), call.arg<Value>(), [&](Value argument) {
      call.arg<Value>() = argument;
      inner();
      return call.output<Value>();
    }));
  }
};

class ChainSubject : public Subject {
 public:
  explicit ChainSubject(const std::vector<Layer>& layers) {
    for (const Layer& layer : layers) {
      registries_.push_back(
          hookchain::detail::Access::of(std::make_shared<Plain>(layer, registries_)));
    }
  }

  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    return with_hook(module, name, probe, nullptr);
  }
  /// If `body` is empty, the hook stays registered.
  bool with_hook(ModuleId module, const std::string& name, const Probe& probe,
                 const Body& body) override {
    std::shared_ptr<hookchain::Hook> hook = std::make_shared<ProbeHook<hookchain::Hook>>(probe);
    if (probe.has(Feature::around)) hook = std::make_shared<AroundProbeHook>(probe);
    hookchain::ScopedHook scope;
    try {
      scope = registries_[module]->add(name, std::move(hook));
    } catch (const hookchain::DuplicateName&) {
      return false;
    }
    body ? body() : void(scope.release());
    return true;
  }
  void remove(ModuleId module, const std::string& name, bool /*recurse*/) override {
    registries_[module]->remove(name);
  }
  CallResult call(ModuleId module, Value input) override {
    return {call_through(registries_, module, input)};
  }
  std::vector<HookId> list(ModuleId module) override {
    std::vector<HookId> hooks;
    for (const auto& name : registries_[module]->names()) {
      hooks.push_back(dynamic_cast<Probe&>(*registries_[module]->find(name)).id());
    }
    return hooks;
  }

 private:
  Registries registries_;
};

struct ChainLibrary : Library {
  [[nodiscard]] Traits traits() const override {
    using enum Feature;
    return {{pre, around, post, always, attach, list, exceptions, reactions, exact_names, sharing,
             hook_scope, drop},
            {.detach = Dialect::Detach::deferred, .teardown = Dialect::Teardown::detaches}};
  }
  std::unique_ptr<Subject> build(const std::vector<Layer>& layers) override {
    return std::make_unique<ChainSubject>(layers);
  }
};

}  // namespace

std::unique_ptr<Library> fuzzed_library() { return std::make_unique<ChainLibrary>(); }

}  // namespace hookproof
