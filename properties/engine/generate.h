// Random programs for the core profile.
#pragma once

#include <cstddef>
#include <cstdint>

#include "model/program.h"

namespace hookproof {

/// The `index`th program of a seed. The first ones are small.
Program generate(std::uint64_t seed, std::size_t index);

}  // namespace hookproof
