// Changes to a program that keep its structure. Operations are total, so none needs a repair pass.
#pragma once

#include <cstdint>

#include "properties/engine/generate/profile.h"

namespace hookproof {

/// A few changes to `program`, some of which take lines of `donor`, which is of the same family. So
/// it is crossover too. The result is affordable and supported if `program` was, and has nothing of
/// the lifecycle profile that neither of them had.
Program mutate(Program program, const Program& donor, const Rules& rules, std::uint64_t seed);

/// Whether it is small enough to be run thousands of times.
bool is_affordable(const Program& program);

}  // namespace hookproof
