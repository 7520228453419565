#include "properties/engine/generate.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "model/format.h"
#include "model/parse.h"
#include "properties/engine/generator.h"
#include "properties/engine/runner.h"
#include "properties/seeded/faults.h"

namespace hookproof {
namespace {

RC_GTEST_PROP(Generate, ProgramsSurviveTheFileFormat, ()) {
  const Program program = *programs();
  RC_ASSERT(parse(format(program)).program == program);
}

RC_GTEST_PROP(Generate, EverySubsequenceRunsCleanOnACorrectRegistry, ()) {
  Program program = *programs();
  std::erase_if(program.operations, [](const Operation&) { return *rc::gen::arbitrary<bool>(); });
  Progress progress;
  RC_ASSERT(!run(program, *seeded::load(seeded::Fault::none), progress).failure);
}

TEST(Generate, ASeedRepeats) {
  EXPECT_EQ(generate(1, 50), generate(1, 50));
  EXPECT_NE(generate(1, 50), generate(2, 50));
  EXPECT_NE(generate(1, 50), generate(1, 51));
}

TEST(Generate, ProgramsGoLongAndDeepAndMostRemovalsHit) {
  const auto library = seeded::load(seeded::Fault::none);
  Coverage coverage;
  Progress progress;
  for (std::size_t i = 0; i < 1000; ++i)
    coverage.merge(run(generate(1, i), *library, progress).coverage);
  EXPECT_GT(coverage.longest_chain, 256U);
  EXPECT_GT(coverage.deepest_module, 32U);
  EXPECT_GT(coverage.refusals, 0U);
  EXPECT_GT(coverage.state_uses, 0U);
  for (const std::size_t forwards : coverage.forwards) EXPECT_GT(forwards, 0U);
  EXPECT_GT(2 * coverage.events[static_cast<std::size_t>(EventKind::detach)],
            coverage.operations[Action(Remove{}).index()]);
}

}  // namespace
}  // namespace hookproof
