// A law as a RapidCheck property of a library.
#pragma once

#include <rapidcheck.h>

#include "properties/engine/generate/generator.h"
#include "properties/engine/generate/profile.h"
#include "properties/engine/run/runner.h"
#include "properties/engine/shrink/shrinking.h"

namespace hookproof {

/// Draws a program of probe hooks, and fails if the first thing that it breaks is that law. Another
/// law has a property of its own, so a counterexample cannot drift from one law to another.
inline void assert_law(Law law, Library& library) {
  const Rules rules = rules_of(library);
  // The properties share one seed. These draws give each law programs of its own.
  for (auto skipped = static_cast<int>(law); skipped > 0; --skipped) (void)*rc::gen::just(0);
  const bool lifecycle = *rc::gen::noShrink(rc::gen::arbitrary<bool>());
  const Program program = *shrinking(programs(rules, lifecycle)).as("program");
  RC_PRE(supports(rules, program) && !first_obstacle(program, rules));
  RC_TAG(lifecycle ? "lifecycle" : "core");
  Progress progress;
  const auto failure = run(program, library, rules, progress).failure;
  const bool breaks_the_law = failure && failure->law == law;
  RC_ASSERT_FALSE(breaks_the_law);
}

}  // namespace hookproof
