#include <gtest/gtest.h>

#include <set>
#include <thread>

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

}  // namespace
}  // namespace hookproof
