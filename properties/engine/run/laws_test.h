// A law as a RapidCheck property of a library.
#pragma once

#include <rapidcheck.h>

#include "properties/engine/generate/generator.h"
#include "properties/engine/generate/profile.h"
#include "properties/engine/run/runner.h"
#include "properties/engine/shrink/shrinking.h"

namespace hookproof {

/// Fails if the program breaks any law, and says which. A run ends at its first failure, so passing
/// over one of another law would leave the rest of the program unchecked.
inline void assert_clean(const Program& program, Library& library, const Rules& rules) {
  RC_PRE(supports(rules, program) && !first_obstacle(program, rules));
  Progress progress;
  if (const auto failure = run(program, library, rules, progress).failure)
    RC_FAIL("the law `" + std::string(law_name(failure->law)) + "` is broken");
}

/// Draws a program of probe hooks for that law, which must break neither that law nor another.
inline void assert_law(Law law, Library& library) {
  const Rules rules = rules_of(library);
  // The properties share one seed. These draws give each law programs of its own.
  for (auto skipped = static_cast<int>(law); skipped > 0; --skipped) (void)*rc::gen::just(0);
  const bool lifecycle = *rc::gen::noShrink(rc::gen::arbitrary<bool>());
  RC_TAG(lifecycle ? "lifecycle" : "core");
  assert_clean(*shrinking(programs(rules, lifecycle)).as("program"), library, rules);
}

}  // namespace hookproof
