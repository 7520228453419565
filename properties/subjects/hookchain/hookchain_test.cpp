#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
#include <rapidcheck/state.h>

#include <set>
#include <thread>

#include "hookchain/hookchain.h"
#include "model/text/parse.h"
#include "properties/engine/search/search.h"
#include "properties/engine/subject/recorder.h"
#include "properties/report/findings_test.h"
#include "properties/subjects/hookchain/subject.h"
#include "properties/subjects/hookchain/torch_layers.h"

namespace hookproof {
namespace {

constexpr std::uint64_t seed = 1;

SearchResult searched(Library& library, std::size_t programs, const std::string& device = "cpu") {
  Worker worker(library, device);
  return search(worker, {seed}, [&](const SearchResult& so_far) {
    return so_far.programs < programs && so_far.findings.empty();
  });
}

void expect_clean(const SearchResult& result, const std::string& device = "cpu") {
  EXPECT_TRUE(result.findings.empty()) << keep_and_report(result, "hookchain", seed, device);
  EXPECT_GT(result.run_stats.reactions, 0U);
  EXPECT_EQ(result.run_stats.unspecified, 0U);
}

TEST(HookchainSubject, IsCleanOnCpuWithNothingRelaxed) {
  expect_clean(searched(*load_hookchain(), 5000));
}

TEST(HookchainSubject, IsCleanOnCuda) {
  const auto library = load_hookchain();
  try {
    Worker(*library, "cuda").start();
  } catch (const EnvironmentError& error) {
    GTEST_SKIP() << error.what();
  }
  expect_clean(searched(*library, 1000, "cuda"), "cuda");
}

/// Real hookchain, claiming another dialect.
struct Altered : Library {
  [[nodiscard]] Traits traits() const override { return claimed; }
  void start(const std::string& device) override { real->start(device); }
  void set_grad(bool enabled) override { real->set_grad(enabled); }
  std::unique_ptr<Subject> build(const std::vector<Layer>& layers) override {
    return real->build(layers);
  }
  std::unique_ptr<Library> real = load_hookchain();
  Traits claimed = real->traits();
};

TEST(HookchainSubject, AnotherThreadMakesTheEditsOfAHookWithTheFlagThread) {
  /// The executor sets the grad mode on each thread that it uses.
  struct Noting : Altered {
    void set_grad(bool enabled) override {
      threads.insert(std::this_thread::get_id());
      Altered::set_grad(enabled);
    }
    std::set<std::thread::id> threads;
  };
  for (const std::string flag : {"", " thread"}) {
    Noting library;
    library.claimed = library.real->traits();
    library.start("cpu");
    const Program program = parse("hookproof 1\nmodule m linear\nadd m a post\nadd m b" + flag +
                                  " pre:(remove m a)\ncall m\ncall m\n")
                                .program;
    Progress progress;
    EXPECT_FALSE(run(program, library, rules_of(library), progress).failure);
    EXPECT_EQ(library.threads.size(), flag.empty() ? 1U : 2U);
  }
  torch::GradMode::set_enabled(true);
}

TEST(HookchainSubject, FailsWhenAnyFieldOfItsDialectIsFlipped) {
  for (const auto& [field, value] : {std::pair{"order", "flat"},
                                     {"duplicate", "stacks"},
                                     {"removal", "all"},
                                     {"append", "reattaches"},
                                     {"edits", "live"},
                                     {"detach", "at_once"},
                                     {"copy", "hooked"},
                                     {"reset", "keeps"},
                                     {"teardown", "silent"}}) {
    Altered library;
    library.claimed.features.set(Feature::around, false);
    library.claimed.features.set(Feature::find, false);
    set_dialect_field(library.claimed.dialect, field, value);
    EXPECT_FALSE(searched(library, 2000).findings.empty()) << field << ", seed " << seed;
  }
}

TEST(Twins, ACopyMatchesItsTwinUntilItsWeightsChange) {
  const torch::NoGradGuard no_grad;
  Twins twins(torch::kCPU, 0);
  const auto recorder = std::make_shared<Recorder>();
  recorder->begin(0);
  for (const auto kind :
       {ModuleKind::linear, ModuleKind::conv2d, ModuleKind::layernorm, ModuleKind::attention}) {
    const Layer layer(
        std::make_shared<detail::LayerData>(detail::LayerData{recorder, 0, kind, {}}));
    const LayerNetwork network({layer}, twins);
    const auto matches = [&] {
      return network.equals_twin(0, network.block(0)->forward({network.input()}).tensor);
    };
    EXPECT_TRUE(matches());
    EXPECT_TRUE(network.reload(0));
    for (auto& parameter : network.block(0)->parameters()) parameter.mul_(1.001);
    EXPECT_FALSE(matches());
    EXPECT_FALSE(network.reload(0));
  }
}

// A plain RapidCheck state machine. It shares nothing with the reference or the runner, so a
// mistake in those cannot hide one in hookchain.

using Names = std::vector<std::string>;

struct System {
  hookchain::Hooked<torch::nn::Linear> layer{2, 2};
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
