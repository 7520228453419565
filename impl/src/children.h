// Reads a module's children without copying them.
#pragma once

#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "hookchain/call.h"

namespace hookchain::detail {

std::size_t child_count(const torch::nn::Module& module);
/// May return null, because LibTorch allows an empty pointer to be registered.
const torch::nn::Module* child_at(const torch::nn::Module& module, std::size_t index);

/// Returns each module once, under its first path, with parents first. The root's path is empty.
std::vector<std::pair<std::string, const torch::nn::Module*>> named_modules(
    const torch::nn::Module& root);

}  // namespace hookchain::detail
