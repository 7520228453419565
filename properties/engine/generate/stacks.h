// A stack is a set of toggles that can all be on at once, and to which no other can be added.
#pragma once

#include <vector>

#include "model/program/network.h"

namespace hookproof {

/// In the declared order.
using Stack = std::vector<const ToggleInfo*>;

/// Returns a few stacks that have each toggle between them, if it can be on beside another.
std::vector<Stack> covering_stacks(const NetworkInfo& network, const Stack& toggles);
/// Returns every stack, or if there are too many, the first ones and those that cover the toggles.
/// A toggle that does not train stops all training, so the others have their own stacks too.
std::vector<Stack> all_stacks(const NetworkInfo& network, const Stack& toggles);

/// Divides the toggles into groups whose members can be on together, and allow the same lines. So
/// none of them keeps a line from having its effect on the others. With `only_trains`, the lines
/// are those of a training loop.
std::vector<Stack> groups_of_alike(const NetworkInfo& network, const Stack& toggles,
                                   bool only_trains);

}  // namespace hookproof
