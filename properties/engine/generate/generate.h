// Random programs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "model/program/program.h"
#include "properties/engine/generate/profile.h"

namespace hookproof {

/// Each `twice` hook doubles the cost of a call. They are counted over the whole program, so that
/// it stays cheap when the shrinker drops its removals.
inline constexpr std::size_t max_twice_hooks = 4;

/// Returns the `index`th program of a seed. It uses only what the rules allow, and the first
/// programs are small. A program with reactions or sharing may still go over a limit when it runs.
Program generate(std::uint64_t seed, std::size_t index, Profile profile, const Rules& rules);

}  // namespace hookproof
