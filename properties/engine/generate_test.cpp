#include "properties/engine/generate.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "model/format.h"
#include "model/parse.h"
#include "model/traces_test.h"
#include "properties/engine/generator.h"
#include "properties/engine/runner.h"
#include "properties/engine/steer.h"
#include "properties/seeded/faults.h"

namespace hookproof {
namespace {

RC_GTEST_PROP(Generate, ProgramsSurviveTheFileFormat, (bool lifecycle)) {
  const Program program = *programs(any_rules(), lifecycle);
  RC_ASSERT(parse(format(program)).program == program);
}

RC_GTEST_PROP(Generate, ProgramsUseOnlyWhatTheSubjectDeclares, ()) {
  Rules rules = any_rules();
  for (std::size_t i = 0; i < feature_names.size(); ++i) {
    rules.first.features.set(static_cast<Feature>(i), *rc::gen::arbitrary<bool>());
  }
  rules.first.features.set(Feature::post);
  const Program program = *programs(rules, true);
  RC_ASSERT(supports(rules, program));
  RC_ASSERT(parse(format(program)).program == program);
}

RC_GTEST_PROP(Generate, EverySubsequenceRunsCleanOnACorrectRegistry, (bool lifecycle)) {
  const auto library =
      seeded::load(lifecycle ? seeded::Fault::none_in_lifecycle : seeded::Fault::none);
  const Rules rules = rules_of(*library);
  Program program = *programs(rules, lifecycle);
  std::erase_if(program.operations, [](const Operation&) { return *rc::gen::arbitrary<bool>(); });
  Progress progress;
  RC_ASSERT(!run(steer_around(program, rules, {}), *library, rules, progress).failure);
}

TEST(Generate, ASeedRepeats) {
  const auto nth = [](std::uint64_t seed, std::size_t index) {
    return generate(seed, index, Profile::lifecycle, any_rules());
  };
  EXPECT_EQ(nth(1, 50), nth(1, 50));
  EXPECT_NE(nth(1, 50), nth(2, 50));
  EXPECT_NE(nth(1, 50), nth(1, 51));
}

TEST(Generate, ProgramsGoLongAndDeepAndMostRemovalsHit) {
  const auto library = seeded::load(seeded::Fault::none);
  const Rules rules = rules_of(*library);
  Coverage coverage;
  Progress progress;
  for (std::size_t i = 0; i < 1000; ++i)
    coverage.merge(run(generate(1, i, Profile::core, rules), *library, rules, progress).coverage);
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
