#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <rapidcheck/state.h>

#include "hookchain/hookchain.h"
#include "model/format.h"
#include "properties/engine/search.h"
#include "properties/subjects/hookchain_subject.h"
#include "properties/subjects/torch_layers.h"

namespace hookproof {
namespace {

std::vector<Finding> findings(Library& library, std::size_t programs) {
  Worker worker(library);
  return search(worker, 1,
                [&](const SearchResult& so_far) {
                  return so_far.programs < programs && so_far.findings.empty();
                })
      .findings;
}

TEST(HookchainSubject, IsCleanOnCpu) {
  for (const Finding& finding : findings(*load_hookchain("cpu"), 3000))
    ADD_FAILURE() << format(finding.program);
}

TEST(HookchainSubject, IsCleanOnCuda) {
  const auto library = load_hookchain("cuda");
  try {
    const Worker probe(*library);
  } catch (const EnvironmentError& error) {
    GTEST_SKIP() << error.what();
  }
  for (const Finding& finding : findings(*library, 1000)) ADD_FAILURE() << format(finding.program);
}

/// Real hookchain, claiming another dialect.
struct Altered : Library {
  [[nodiscard]] Versions versions() const override { return {}; }
  [[nodiscard]] Dialect dialect() const override { return claimed; }
  void start() override { real->start(); }
  std::unique_ptr<Subject> build(const std::vector<Module>& modules,
                                 const std::shared_ptr<Recorder>& recorder) override {
    return real->build(modules, recorder);
  }
  std::unique_ptr<Library> real = load_hookchain("cpu");
  Dialect claimed = real->dialect();
};

TEST(HookchainSubject, FailsWhenAnyFieldOfItsDialectIsFlipped) {
  Altered keeps;
  keeps.claimed.reset_context = ResetContext::keeps;
  EXPECT_EQ(findings(keeps, 1000).at(0).law(), Law::reach);
  Altered silent;
  silent.claimed.teardown = Teardown::silent;
  EXPECT_EQ(findings(silent, 1000).at(0).law(), Law::balance);
}

TEST(Twins, ACopyMatchesItsTwinUntilItsWeightsChange) {
  const torch::NoGradGuard no_grad;
  Twins twins(torch::kCPU);
  const auto recorder = std::make_shared<Recorder>();
  recorder->begin(0);
  for (const auto kind :
       {ModuleKind::linear, ModuleKind::conv2d, ModuleKind::layernorm, ModuleKind::attention}) {
    Node node(0, kind, twins.copy(kind), recorder);
    EXPECT_TRUE(node.forward({twins.input()}).tensor.equal(twins.output({kind})));
    for (auto& parameter : node.parameters()) parameter.mul_(1.001);
    EXPECT_FALSE(node.forward({twins.input()}).tensor.equal(twins.output({kind})));
  }
}

// A plain RapidCheck state machine. It shares nothing with the reference or the runner, so a
// mistake in those cannot hide one in hookchain.

using Names = std::vector<std::string>;

struct System {
  hookchain::Hooked<torch::nn::Linear> layer = torch::nn::Linear(2, 2);
  std::shared_ptr<Names> log = std::make_shared<Names>();
};

struct Logger : hookchain::AroundHook {
  Logger(std::string label, std::shared_ptr<Names> to)
      : name(std::move(label)), log(std::move(to)) {}
  void around(hookchain::Call& /*call*/, const hookchain::Inner& inner) override {
    inner();
    log->push_back(name);
  }
  std::string name;
  std::shared_ptr<Names> log;
};

struct Toggle : rc::state::Command<Names, System> {
  void apply(Names& names) const override {
    if (std::erase(names, name) == 0) names.push_back(name);
  }
  void run(const Names& before, System& system) const override {
    auto& hooks = system.layer.hooks();
    if (!hooks.remove(name)) hooks.add(name, std::make_shared<Logger>(name, system.log));
    system.log->clear();
    system.layer(torch::ones({2}));
    RC_ASSERT(*system.log == nextState(before));
    RC_ASSERT(hooks.names() == nextState(before));
  }
  void show(std::ostream& stream) const override { stream << "toggle " << name; }
  std::string name = *rc::gen::element<std::string>("a", "b", "c", "d", "e");
};

RC_GTEST_PROP(HookchainStateMachine, EveryRemainingHookFiresOnce, ()) {
  System system;
  rc::state::check(Names{}, system, rc::state::gen::execOneOfWithArgs<Toggle>());
}

}  // namespace
}  // namespace hookproof
