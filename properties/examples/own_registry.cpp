// A small C++ hook registry with a deliberate bug, and the adapter that checks it.
#include "hookproof/adapter.h"

namespace {

// ---- The library under test.

struct Module {
  using Hook = std::function<unsigned(Module&, unsigned)>;
  virtual ~Module() = default;
  virtual unsigned forward(unsigned x) = 0;

  unsigned operator()(unsigned x) {
    x = forward(x);
    for (std::size_t next = 0; next < hooks.size();) x = Hook(hooks[next++].second)(*this, x);
    return x;
  }
  void add_hook(const std::string& name, Hook hook) { hooks.emplace_back(name, std::move(hook)); }
  void remove_hook(const std::string& name) {
    std::erase_if(hooks, [&](const auto& hook) { return hook.first == name; });
  }
  std::vector<std::pair<std::string, Hook>> hooks;
};

// ---- Its adapter.

using namespace hookproof;

struct Probed : Module {
  Probed(Layer given, std::vector<Probed>& all) : layer(std::move(given)), modules(&all) {}
  unsigned forward(unsigned x) override {
    x = layer.forward(x);
    for (const ModuleId child : layer.children()) x = (*modules)[child](x);
    return x;
  }
  Layer layer;
  std::vector<Probed>* modules;
};

struct OurSubject : Subject {
  explicit OurSubject(const std::vector<Layer>& layers) {
    for (const Layer& layer : layers) modules.emplace_back(layer, modules);
  }
  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    modules[module].add_hook(name, [probe](Module& owner, unsigned x) {
      return probe.post(dynamic_cast<Probed&>(owner).layer, x);
    });
    return true;
  }
  void remove(ModuleId module, const std::string& name, bool /*recurse*/) override {
    modules[module].remove_hook(name);
  }
  CallResult call(ModuleId module, Value input) override { return {modules[module](input)}; }
  std::vector<Probed> modules;
};

struct OurLibrary : Library {
  [[nodiscard]] Traits traits() const override {
    using enum Feature;
    return {{post, exceptions, reactions, sharing, drop},
            {.order = Dialect::Order::flat,
             .duplicate = Dialect::Duplicate::stacks,
             .edits = Dialect::Edits::per_phase}};
  }
  std::unique_ptr<Subject> build(const std::vector<Layer>& layers) override {
    return std::make_unique<OurSubject>(layers);
  }
};

}  // namespace

int main(int argc, char** argv) {
  return hookproof::run(argc, argv, "ours", std::make_unique<OurLibrary>());
}
