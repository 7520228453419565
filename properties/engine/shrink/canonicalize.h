// Other ways to say what a small program says. The shrinker prefers each to the original, so that
// programs with one cause end up alike.
#pragma once

#include <vector>

#include "model/program/program.h"

namespace hookproof {

/// The results need not be well formed.
std::vector<Program> canonical_forms(const Program& program);

}  // namespace hookproof
