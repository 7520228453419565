// Programs that differ little from a finding's, for comparing what each of them executes.
#pragma once

#include <vector>

#include "model/program/program.h"
#include "model/program/rules.h"

namespace hookproof {

/// Returns supported programs, the closest first. They leave out a line or a flag, or use another
/// choice, call, toggle or network. None is the program itself, and none comes twice.
std::vector<Program> neighbours_of(const Program& program, const Rules& rules);

}  // namespace hookproof
