// How many of a tree's weights a device may hold at once. Each linear module has one, and a tie
// adds none.
#pragma once

#include <cstddef>
#include <vector>

#include "model/program/program.h"

namespace hookproof {

struct Grouping {
  /// Every module belongs to a group, and not only the root's children.
  bool leaf = true;
  std::size_t size = 1;
  bool prefetch = false;
};

std::size_t count_weights(const std::vector<Module>& modules);
/// Counts the weights of the root, of the groups that are running, and with `prefetch` of one more
/// group. Throws LimitError if sharing makes a run too long.
std::size_t most_resident(const std::vector<Module>& modules, Grouping grouping);

}  // namespace hookproof
