#include "fuzz/guide/guide.h"

#include <gtest/gtest.h>

#include "model/text/parse.h"
#include "properties/engine/search/search.h"
#include "properties/subjects/seeded/faults.h"

namespace hookproof {
namespace {

TEST(Guide, MutationAloneClimbsFromOneHookToAFaultThatNeedsSixtyFive) {
  if (!LibFuzzer::is_linked()) GTEST_SKIP() << "this build has no libFuzzer";
  const auto library = seeded::load(seeded::Fault::around_mask_overflows);
  Worker worker(*library);
  Guide guide(worker.rules(), {Profile::core}, 1, 0);
  Search search(worker, {}, [](const SearchResult& so_far) {
    return so_far.findings.empty() && so_far.programs < 20'000;
  });
  GeneratedProgram drawn{parse("hookproof 1\nmodule m linear\nadd m a\ncall m").program};
  for (; search.has_budget(); drawn = guide.next()) guide.learn(drawn.program, search.take(drawn));
  ASSERT_EQ(search.result().findings.size(), 1U);
  EXPECT_EQ(search.result().findings.front().program.operations.size(), 66U);
}

TEST(Guide, AProgramIsNewOnlyForAMarkThatNoneHadBefore) {
  Guide guide({}, {Profile::core}, 1);
  const Program program = parse("hookproof 1\nmodule m linear\ncall m").program;
  EXPECT_TRUE(guide.learn(program, {1, 2}));
  EXPECT_FALSE(guide.learn(program, {2}));
  EXPECT_TRUE(guide.learn(program, {2, code_bit | 2U}));
  EXPECT_EQ(guide.situation_signals(), 2U);
  EXPECT_EQ(guide.code_signals(), 1U);
}

}  // namespace
}  // namespace hookproof
