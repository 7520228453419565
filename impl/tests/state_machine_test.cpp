// The mission in one file: random sequences of register, remove, reset, context and call run on a
// tree of real modules, and every remaining hook must fire exactly once, in order, with its own
// state. It shares no code with the engine, so a mistake there cannot hide one in hookchain.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <rapidcheck/state.h>
#include <torch/torch.h>

#include <list>
#include <map>
#include <optional>

#include "hookchain/hookchain.h"

namespace hookchain::tests {
namespace {

namespace nn = torch::nn;
using torch::Tensor;
using Log = std::vector<std::string>;

/// Module 0 is the root, and each module's children come after it. Module 2 is also module 3's
/// child.
const std::vector<std::vector<int>> children{{1, 3}, {2}, {}, {4, 2}, {}};

std::string label(const char* callback, int module, const std::string& name) {
  return std::string(callback) + " " + std::to_string(module) + " " + name;
}

// ---- The model: a list of hooks for each module, newest first.

struct ModelHook {
  std::string name;
  bool is_around = false;
  bool is_stateful = false;
  std::optional<std::string> context{};
  std::map<std::string, int> uses{};
};

struct Model {
  std::vector<std::list<ModelHook>> chains{children.size()};
  /// What the latest command should have logged.
  Log log{};

  /// Returns the module and those below it, parents first, and a shared one once.
  static std::vector<int> below(int module, std::vector<int> found = {}) {
    if (std::ranges::count(found, module) > 0) return found;
    found.push_back(module);
    for (const int child : children[module]) found = below(child, std::move(found));
    return found;
  }

  void call(int module, std::list<ModelHook>::iterator hook) {
    if (hook == chains[module].end()) {
      log.push_back(label("forward", module, ""));
      for (const int child : children[module]) call(child, chains[child].begin());
      return;
    }
    const std::string use =
        hook->context ? " " + *hook->context + std::to_string(++hook->uses[*hook->context]) : "";
    log.push_back(label("pre", module, hook->name) + use);
    if (hook->is_around) log.push_back(label("around", module, hook->name));
    call(module, std::next(hook));
    log.push_back(label("post", module, hook->name));
  }
};

// ---- The system: real modules, and hooks that log.

struct Node : nn::Module {
  Node(int its_id, Log& its_log) : id(its_id), log(its_log) {}
  Tensor forward(Tensor x) {
    log.push_back(label("forward", id, ""));
    x = linear(x).tanh();
    for (const Hooked<Node>& child : below) x = child(x);
    return x;
  }

  int id;
  Log& log;
  nn::Linear linear = register_module("linear", nn::Linear(2, 2));
  std::vector<Hooked<Node>> below;
};

template <class Base>
struct Logging : Base {
  Logging(std::string its_name, bool is_stateful)
      : name(std::move(its_name)),
        uses(is_stateful ? this->template make_state<int>(0) : nullptr) {}

  void note(const char* callback, nn::Module& module, const std::string& more = "") const {
    const Node& node = dynamic_cast<Node&>(module);
    node.log.push_back(label(callback, node.id, name) + more);
  }
  void attach(nn::Module& module) override { note("attach", module); }
  void detach(nn::Module& module) noexcept override { note("detach", module); }
  void reset(nn::Module& module) override { note("reset", module); }
  void post(Call& call) override { note("post", call.module()); }
  void pre(Call& call) override {
    const auto context = uses ? uses->context() : std::nullopt;
    note("pre", call.module(), context ? " " + context->name + std::to_string(++*uses->get()) : "");
  }

  std::string name;
  std::shared_ptr<State<int>> uses;
};

struct LoggingAround : Logging<AroundHook> {
  using Logging::Logging;
  void around(Call& call, const Inner& inner) override {
    note("around", call.module());
    inner();
  }
};

struct System {
  explicit System(torch::Device device) : input(torch::ones({2}, device)) {
    for (int id = 0; id < std::ssize(children); ++id) nodes.emplace_back(id, log);
    for (const Hooked<Node>& node : nodes) {
      for (const int child : children[node->id])
        node.ptr()->below.emplace_back(
            node.ptr()->register_module(std::to_string(child), nodes[child].ptr()));
    }
    nodes.front()->to(device);
    for (const Hooked<Node>& node : nodes) unhooked.push_back(node(input));
  }

  Log log;
  std::vector<Hooked<Node>> nodes;
  Tensor input;
  std::vector<Tensor> unhooked;
};

// ---- The commands. Each changes the model and the system, and then their logs must be equal.

struct Step : rc::state::Command<Model, System> {
  virtual void expect(Model& model) const = 0;
  virtual void perform(System& system) const = 0;

  void apply(Model& model) const final {
    model.log.clear();
    expect(model);
  }
  void run(const Model& before, System& system) const final {
    system.log.clear();
    perform(system);
    RC_ASSERT(system.log == nextState(before).log);
  }
  [[nodiscard]] Tree tree(const System& system) const { return Tree(system.nodes[module].ptr()); }

  int module = *rc::gen::resize(100, rc::gen::inRange(0, static_cast<int>(children.size())));
};

rc::Gen<std::string> names() { return rc::gen::element<std::string>("a", "b", "c", "d"); }

struct Register : Step {
  void expect(Model& model) const override {
    auto& chain = model.chains[module];
    if (std::ranges::count(chain, hook.name, &ModelHook::name) > 0)
      return model.log.emplace_back("refused"), void();
    chain.push_front(hook);
    model.log.push_back(label("attach", module, hook.name));
  }
  void perform(System& system) const override {
    std::shared_ptr<Hook> made = std::make_shared<Logging<Hook>>(hook.name, hook.is_stateful);
    if (hook.is_around) made = std::make_shared<LoggingAround>(hook.name, hook.is_stateful);
    try {
      system.nodes[module].hooks().add(hook.name, made);
    } catch (const DuplicateName&) {
      system.log.emplace_back("refused");
    }
  }
  void show(std::ostream& out) const override {
    out << label("register", module, hook.name) << (hook.is_around ? " around" : "")
        << (hook.is_stateful ? " stateful" : "");
  }
  ModelHook hook{*names(), *rc::gen::arbitrary<bool>(), *rc::gen::arbitrary<bool>()};
};

struct Remove : Step {
  void expect(Model& model) const override {
    for (const int each : is_recursive ? Model::below(module) : std::vector{module}) {
      if (model.chains[each].remove_if([&](const ModelHook& hook) { return hook.name == name; }) >
          0)
        model.log.push_back(label("detach", each, name));
    }
  }
  void perform(System& system) const override {
    is_recursive ? void(tree(system).remove(name))
                 : void(system.nodes[module].hooks().remove(name));
  }
  void show(std::ostream& out) const override {
    out << label("remove", module, name) << (is_recursive ? " recursively" : "");
  }
  std::string name = *names();
  bool is_recursive = *rc::gen::arbitrary<bool>();
};

struct Reset : Step {
  void expect(Model& model) const override {
    for (const int each : Model::below(module)) {
      for (ModelHook& hook : model.chains[each]) {
        if (hook.is_stateful) model.log.push_back(label("reset", each, hook.name));
        hook = {hook.name, hook.is_around, hook.is_stateful};
      }
    }
  }
  void perform(System& system) const override { tree(system).reset(); }
  void show(std::ostream& out) const override { out << "reset " << module; }
};

struct SetContext : Step {
  void expect(Model& model) const override {
    for (const int each : Model::below(module)) {
      for (ModelHook& hook : model.chains[each])
        hook.context = hook.is_stateful && name != "none" ? std::optional(name) : std::nullopt;
    }
  }
  void perform(System& system) const override {
    tree(system).set_context(name == "none" ? std::nullopt : std::optional(Context{name}));
  }
  void show(std::ostream& out) const override { out << label("context", module, name); }
  std::string name = *rc::gen::element<std::string>("p", "q", "none");
};

struct CallModule : Step {
  void expect(Model& model) const override { model.call(module, model.chains[module].begin()); }
  void perform(System& system) const override {
    RC_ASSERT(system.nodes[module](system.input).equal(system.unhooked[module]));
  }
  void show(std::ostream& out) const override { out << "call " << module; }
};

void check_on(torch::Device device) {
  const torch::NoGradGuard no_grad;
  System system(device);
  rc::state::check(Model{}, system,
                   rc::state::gen::execOneOfWithArgs<Register, Register, Remove, Reset, SetContext,
                                                     CallModule, CallModule>());
}

RC_GTEST_PROP(StateMachine, EveryRemainingHookFiresOnceOnTheCpu, ()) { check_on(torch::kCPU); }

TEST(StateMachine, EveryRemainingHookFiresOnceOnCuda) {
  if (!torch::cuda::is_available()) GTEST_SKIP() << "this needs a GPU";
  EXPECT_TRUE(rc::check([] { check_on(torch::kCUDA); }));
}

}  // namespace
}  // namespace hookchain::tests
