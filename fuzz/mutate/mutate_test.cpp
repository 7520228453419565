#include "fuzz/mutate/mutate.h"

#include <gtest/gtest.h>

#include "fuzz/mutate/corpus.h"
#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/generate/generate.h"
#include "properties/engine/run/avoid.h"
#include "properties/engine/search/search.h"
#include "properties/subjects/seeded/faults.h"

namespace hookproof {
namespace {

TEST(Mutate, ALongLineOfMutantsReadsBackIsSupportedAndPassesOnASoundRegistry) {
  for (const auto fault : {seeded::Fault::none, seeded::Fault::none_in_lifecycle}) {
    const auto library = seeded::load(fault);
    const Rules rules = rules_of(*library);
    const Profile profile = profiles_for(rules).back();
    Program program;
    std::size_t changed = 0;
    for (std::uint64_t seed = 0; seed < 2000; ++seed) {
      const Program donor = generate(seed, 3, profile, rules);
      const Program parent = seed % 20 == 0 ? donor : program;
      program = mutate(parent, donor, rules, seed);
      changed += program != parent ? 1 : 0;
      ASSERT_EQ(parse(format(program)).program, program) << format(program);
      ASSERT_TRUE(supports(rules, program)) << format(program);
      Progress progress;
      ASSERT_FALSE(run(avoid(program, rules, {}), *library, rules, progress).failure)
          << format(program);
    }
    EXPECT_GT(changed, 1800U);
  }
}

TEST(Corpus, MutationAloneClimbsFromOneHookToAFaultThatNeedsSixtyFive) {
  const auto library = seeded::load(seeded::Fault::around_mask_overflows);
  Worker worker(*library);
  Corpus corpus(worker.rules(), {Profile::core}, 1, 0);
  Search search(worker, {}, [](const SearchResult& so_far) {
    return so_far.findings.empty() && so_far.programs < 20'000;
  });
  GeneratedProgram drawn{parse("hookproof 1\nmodule m linear\nadd m a\ncall m").program};
  for (; search.has_budget(); drawn = corpus.next())
    corpus.learn(drawn.program, search.take(drawn));
  ASSERT_EQ(search.result().findings.size(), 1U);
  EXPECT_EQ(search.result().findings.front().program.operations.size(), 66U);
}

TEST(Corpus, AProgramIsNewOnlyForAMarkThatNoneHadBefore) {
  Corpus corpus({}, {Profile::core}, 1);
  const Program program = parse("hookproof 1\nmodule m linear\ncall m").program;
  EXPECT_TRUE(corpus.learn(program, {1, 2}));
  EXPECT_FALSE(corpus.learn(program, {2}));
  EXPECT_TRUE(corpus.learn(program, {2, code_bit | 2U}));
  EXPECT_EQ(corpus.situation_signals(), 2U);
  EXPECT_EQ(corpus.code_signals(), 1U);
}

}  // namespace
}  // namespace hookproof
