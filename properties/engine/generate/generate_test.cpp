#include "properties/engine/generate/generate.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "model/chain/traces_test.h"
#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/generate/generator.h"
#include "properties/engine/generate/plan.h"
#include "properties/engine/run/avoid.h"
#include "properties/engine/run/runner.h"
#include "properties/subjects/seeded/faults.h"

namespace hookproof {
namespace {

RC_GTEST_PROP(Generate, ProgramsSurviveTheFileFormat, (bool lifecycle)) {
  const Program program = *programs(any_rules(), lifecycle);
  RC_ASSERT(parse(format(program)).program == program);
}

TEST(Generate, RepeatingAnAddAtTheLimitOfHooksGivesAWholeProgram) {
  // About one program in a million does that, and these are two.
  for (const Program& program :
       {generate(1, 711478, Profile::core, {}), generate(2, 1647583, Profile::core, {})}) {
    EXPECT_EQ(parse(format(program)).program, program);
  }
}

RC_GTEST_PROP(Generate, ProgramsUseOnlyWhatTheSubjectDeclares, ()) {
  Rules rules = any_rules();
  for (std::size_t i = 0; i < feature_names.size(); ++i) {
    rules.first.features.set(static_cast<Feature>(i), *rc::gen::arbitrary<bool>());
  }
  rules.first.features.set(Feature::post);
  const Program program = *programs(rules, true);
  RC_LOG() << format(program);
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
  RC_ASSERT(!run(avoid(program, rules, {}), *library, rules, progress).failure);
}

TEST(Generate, EveryLineOfANetworkIsDrawn) {
  Capabilities capabilities;
  capabilities.networks = {{.toggles = {{.name = "log"}},
                            .calls = {{.name = "f", .has_gradient = true}},
                            .registries = {{"torch", {{Feature::pre}, {}}}},
                            .modules = {"root"},
                            .blocks = {"root"},
                            .allows_threads = true,
                            .is_edited = true}};
  capabilities.networks.front().switches = {{"tied", {"no", "yes"}}};
  Rules rules;
  rules.statements = std::make_shared<Capabilities>(capabilities);
  std::set<std::string_view> drawn;
  for (std::size_t i = 0; i < 500; ++i) {
    for (const Operation& line : generate(1, i, Profile::network, rules).operations)
      drawn.insert(line.keyword());
  }
  for (const Syntax& line : syntaxes()) {
    if (line.family != Family::network) continue;
    EXPECT_EQ(drawn.contains(line.keyword), line.is_drawn) << line.keyword;
  }
}

// A program with a line that its network lacks could be neither replayed nor read from a corpus.
TEST(Generate, ThePlanWritesOnlyLinesThatTheNetworkHas) {
  using enum NetworkLine;
  const std::vector<std::vector<NetworkLine>> lacked_lines{
      {}, {clone, swap}, {clone, swap, save, load}, {copy, read, fit, inference, overlap_copies}};
  for (const std::vector<NetworkLine>& lacked : lacked_lines) {
    for (const bool is_edited : {false, true}) {
      Capabilities capabilities;
      capabilities.networks = {{.toggles = {{.name = "log"}, {.name = "count"}},
                                .calls = {{.name = "f", .has_gradient = true}},
                                .modules = {"root"},
                                .blocks = {"root"},
                                .is_edited = is_edited}};
      capabilities.networks.front().lacked = lacked;
      Rules rules;
      rules.statements = std::make_shared<Capabilities>(capabilities);
      const NetworkPlan plan(Profile::network, rules, 1);
      for (std::size_t i = 0; i < 300; ++i)
        ASSERT_TRUE(supports(rules, plan.program(i))) << format(plan.program(i));
    }
  }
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
  RunStats run_stats;
  Progress progress;
  for (std::size_t i = 0; i < 1000; ++i)
    run_stats.merge(run(generate(1, i, Profile::core, rules), *library, rules, progress).run_stats);
  EXPECT_GT(run_stats.longest_chain, 256U);
  EXPECT_GT(run_stats.deepest_module, 32U);
  EXPECT_GT(run_stats.refusals, 0U);
  EXPECT_GT(run_stats.state_uses, 0U);
  for (const std::size_t forwards : run_stats.forwards) EXPECT_GT(forwards, 0U);
  EXPECT_GT(2 * run_stats.events[static_cast<std::size_t>(EventKind::detach)],
            run_stats.operations[Action(Remove{}).index()]);
}

}  // namespace
}  // namespace hookproof
