// The one shrinker, for programs from any source.
#pragma once

#include <functional>

#include "model/program.h"

namespace hookproof {

/// A smallest program, as far as it can find, for which `fails` still holds. It must hold for
/// `program`. It shrinks operations, pairs of them, flags, names and the module tree, and tends to
/// bring different programs with one cause to the same result.
Program shrink(Program program, const std::function<bool(const Program&)>& fails);

}  // namespace hookproof
