// Random programs.
#pragma once

#include <cstddef>
#include <cstdint>

#include "model/program/program.h"
#include "properties/engine/generate/profile.h"

namespace hookproof {

/// Each doubles a call. They are counted over the whole program, so that it stays cheap when its
/// removals are dropped.
inline constexpr std::size_t max_twice_hooks = 4;

/// The `index`th program of a seed, which uses only what the rules allow. The first ones are small.
/// One with reactions or sharing may go over a limit on running a program.
Program generate(std::uint64_t seed, std::size_t index, Profile profile, const Rules& rules);

}  // namespace hookproof
