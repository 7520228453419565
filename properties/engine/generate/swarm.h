// Swarm testing: the choices that are made once for each program. Leaving features out at random
// lets the rest go further. For example, a program with few removals grows long chains.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <vector>

#include "model/program/program.h"
#include "properties/engine/generate/random.h"

namespace hookproof {

struct Swarm {
  std::vector<Module> modules;
  std::array<std::size_t, core_actions> weights{};
  /// How many steps to generate, and how many of those are runs of similar operations.
  std::size_t length = 0;
  std::size_t bursts = 0;

  // Chances, in percent.
  std::size_t pre = 0, post = 0, around = 0, skip = 0, twice = 0, state = 0;
  std::size_t recurse = 0;
  std::size_t focus = 0;   ///< That an operation goes to `hot` or an ancestor of it.
  std::size_t prompt = 0;  ///< That a new stateful hook, or a reset, is given a context and called.

  /// The module that most operations go to.
  ModuleId hot = 0;
  /// Whether the program begins by hooking `hot` several times, and perhaps its relatives.
  bool populate = false;
  std::size_t longest_burst = 0;
  std::size_t hook_names = 0;
  std::size_t context_names = 0;
  bool confusable_names = false;

  [[nodiscard]] std::string hook_name(std::size_t index) const;
  [[nodiscard]] std::string context_name(std::size_t index) const;
};

/// `size` is RapidCheck's, from 0 to 100.
Swarm draw_swarm(Random& random, std::size_t size);

}  // namespace hookproof
