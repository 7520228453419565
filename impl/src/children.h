// Reads a module's children in place.
#pragma once

#include <cstddef>

#include "hookchain/call.h"

namespace hookchain::detail {

std::size_t child_count(const torch::nn::Module& module);
/// May be null: LibTorch lets an empty pointer be registered.
const torch::nn::Module* child_at(const torch::nn::Module& module, std::size_t index);

}  // namespace hookchain::detail
