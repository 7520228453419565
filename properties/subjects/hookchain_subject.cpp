#include "properties/subjects/hookchain_subject.h"

#include <torch/version.h>

#include "hookchain/hookchain.h"
#include "properties/subjects/torch_layers.h"

namespace hookproof {
namespace {

ModuleId id_of(torch::nn::Module& module) { return dynamic_cast<Node&>(module).id(); }

/// Base is hookchain::Hook or hookchain::AroundHook.
template <class Base>
class ProbeHook : public Base, public Probe {
 public:
  explicit ProbeHook(const Probe& probe) : Probe(probe) {
    if (shape().state) uses_ = this->template make_state<std::uint32_t>();
  }

  void attach(torch::nn::Module& module) override { Probe::attach(id_of(module)); }
  void detach(torch::nn::Module& module) noexcept override { Probe::detach(id_of(module)); }
  void reset(torch::nn::Module& module) override { Probe::reset(id_of(module)); }

  void pre(hookchain::Call& call) override {
    if (!shape().pre) return;
    Value& value = call.arg<Signal>().value;
    value = Probe::pre(id_of(call.module()), value, use_state());
  }

  void post(hookchain::Call& call) override {
    if (!shape().post) return;
    Value& value = call.output<Signal>().value;
    value = Probe::post(id_of(call.module()), value, use_state());
  }

 protected:
  StateSeen use_state() {
    const auto context = uses_ ? uses_->context() : std::nullopt;
    return context ? StateSeen{digest(context->name), ++*uses_->get()} : StateSeen{};
  }

 private:
  std::shared_ptr<hookchain::State<std::uint32_t>> uses_;
};

class AroundProbeHook : public ProbeHook<hookchain::AroundHook> {
 public:
  using ProbeHook::ProbeHook;

  void around(hookchain::Call& call, const hookchain::Inner& inner) override {
    auto& input = call.arg<Signal>();
    input.value = Probe::around(id_of(call.module()), input.value, use_state());
    Signal result = input;
    for (int i = 0; i < shape().inward_calls(); ++i) {
      inner();
      const auto& output = call.output<Signal>();
      result = {output.tensor, resume(result.value, output.value)};
    }
    call.set_output(std::move(result));
  }
};

class HookchainSubject : public Subject {
 public:
  HookchainSubject(const std::vector<Module>& modules, const std::shared_ptr<Recorder>& recorder,
                   Twins& twins)
      : modules_(modules), tree_(modules), twins_(twins), input_(twins.input().clone()) {
    for (ModuleId id = 0; id < modules.size(); ++id) {
      const Module& module = modules[id];
      Place place{std::make_shared<Node>(id, module.kind, twins.copy(module.kind), recorder)};
      if (module.parent) {
        auto& siblings = places_[*module.parent].node->sequential();
        place.slot = siblings.size();
        siblings.push_back(place.node);
      }
      places_.push_back(std::move(place));
    }
  }

  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    std::shared_ptr<hookchain::Hook> hook;
    if (probe.shape().around == Around::none) {
      hook = std::make_shared<ProbeHook<hookchain::Hook>>(probe);
    } else {
      hook = std::make_shared<AroundProbeHook>(probe);
    }
    try {
      hooked(module).hooks().add(name, std::move(hook));
    } catch (const hookchain::DuplicateName&) {
      return false;
    }
    return true;
  }

  void remove(ModuleId module, const std::string& name, bool recurse) override {
    if (recurse) {
      tree(module).remove(name);
    } else {
      hooked(module).hooks().remove(name);
    }
  }

  void reset(ModuleId module, bool recurse) override {
    recurse ? tree(module).reset() : hooked(module).hooks().reset();
  }

  void context(ModuleId module, const std::optional<std::string>& name) override {
    tree(module).set_context(name ? std::optional(hookchain::Context{*name}) : std::nullopt);
  }

  CallResult call(ModuleId module, Value input) override {
    const Signal output = hooked(module)(Signal{input_, input});
    std::vector<ModuleKind> kinds;
    for (const ModuleId id : tree_.scope(module)) kinds.push_back(modules_[id].kind);
    return {output.value, output.tensor.equal(twins_.output(kinds))};
  }

  std::vector<std::string> names(ModuleId module) override {
    return hooked(module).hooks().names();
  }

  std::optional<HookId> find(ModuleId module, const std::string& name) override {
    const auto hook = hooked(module).hooks().find(name);
    return hook ? std::optional(dynamic_cast<Probe&>(*hook).id()) : std::nullopt;
  }

 private:
  /// Handles are made on first use, as in a program that hooks a model it already has.
  struct Place {
    std::shared_ptr<Node> node;
    std::size_t slot = 0;
    std::optional<hookchain::Hooked<Node>> hooked{};
    std::optional<hookchain::Tree> tree{};
  };

  hookchain::Hooked<Node>& hooked(ModuleId module) {
    Place& place = places_[module];
    if (!place.hooked) {
      const auto parent = modules_[module].parent;
      place.hooked = parent ? hookchain::hook_child<Node, Signal>(
                                  places_[*parent].node->sequential(), place.slot)
                            : hookchain::Hooked<Node>(place.node);
    }
    return *place.hooked;
  }

  hookchain::Tree& tree(ModuleId module) {
    Place& place = places_[module];
    return place.tree ? *place.tree : place.tree.emplace(place.node);
  }

  std::vector<Module> modules_;
  ModuleTree tree_;
  Twins& twins_;
  torch::Tensor input_;
  std::vector<Place> places_;
};

class HookchainLibrary : public Library {
 public:
  explicit HookchainLibrary(const std::string& device) : device_(device) {}

  [[nodiscard]] Versions versions() const override {
    return {{"hookchain", HOOKCHAIN_VERSION}, {"libtorch", TORCH_VERSION}};
  }
  [[nodiscard]] Dialect dialect() const override {
    return {ResetContext::clears, Teardown::detaches};
  }

  void start() override {
    if (device_.is_cuda() && !torch::cuda::is_available()) {
      throw EnvironmentError(
          "--device cuda needs a GPU and a CUDA build of LibTorch, and this one finds none; "
          "see docs/building.md");
    }
    torch::set_num_threads(1);
    torch::GradMode::set_enabled(false);
    twins_ = std::make_unique<Twins>(device_);
  }

  std::unique_ptr<Subject> build(const std::vector<Module>& modules,
                                 const std::shared_ptr<Recorder>& recorder) override {
    return std::make_unique<HookchainSubject>(modules, recorder, *twins_);
  }

 private:
  torch::Device device_;
  std::unique_ptr<Twins> twins_;
};

}  // namespace

std::unique_ptr<Library> load_hookchain(const std::string& device) {
  return std::make_unique<HookchainLibrary>(device);
}

}  // namespace hookproof
