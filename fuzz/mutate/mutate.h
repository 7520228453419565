// Mutates programs. Every operation is allowed in every state, so a mutant needs no repair pass.
#pragma once

#include <cstdint>

#include "properties/engine/generate/profile.h"

namespace hookproof {

/// Returns `program` with a few random changes. Some changes copy lines from `donor`, which must be
/// of the same family, so this is also crossover. The result is affordable and supported if
/// `program` was, and uses no lifecycle feature that neither input had.
Program mutate(Program program, const Program& donor, const Rules& rules, std::uint64_t seed);

/// Whether the program is small enough to be run thousands of times.
bool is_affordable(const Program& program);

}  // namespace hookproof
