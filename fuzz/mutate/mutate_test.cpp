#include "fuzz/mutate/mutate.h"

#include <gtest/gtest.h>

#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/generate/generate.h"
#include "properties/engine/run/avoid.h"
#include "properties/engine/run/runner.h"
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

}  // namespace
}  // namespace hookproof
