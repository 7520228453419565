// Random programs.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "model/program/program.h"
#include "properties/engine/generate/profile.h"

namespace hookproof {

/// Each `twice` hook doubles the cost of a call. They are counted over the whole program, so that
/// it stays cheap when the shrinker drops its removals.
inline constexpr std::size_t max_twice_hooks = 4;

/// Returns the `index`th program of a seed. It uses only what the rules allow, and the first
/// programs are small. A program with reactions or sharing may still go over a limit when it runs.
Program generate(std::uint64_t seed, std::size_t index, Profile profile, const Rules& rules);

struct GeneratedProgram {
  Program program;
  Profile profile = Profile::core;
  /// Operations were taken out or moved to avoid a known bug.
  bool was_cut_short = false;
  std::size_t operations_lost = 0;
};

/// Returns the program with that index, which is the same in any process, or nothing past the end.
/// The indices that it is asked for never fall, but one may come twice.
using Sequence = std::function<std::optional<GeneratedProgram>(std::size_t index)>;

}  // namespace hookproof
