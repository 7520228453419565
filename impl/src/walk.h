// Walks a model. Unlike LibTorch's own walks, these visit a shared module once, and pass over an
// empty pointer that was registered as a child. Parents come before their children.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hookchain/registry.h"

namespace hookchain::detail {

struct Visit {
  std::string path;
  torch::nn::Module* module;
  /// Null for the root, whose path is empty.
  const torch::nn::Module* parent = nullptr;
};

/// With `depth`, it goes only so many levels down, and follows every path to a shared module.
std::vector<Visit> named_modules(torch::nn::Module& root, std::optional<std::size_t> depth = {});

/// Returns the registries that have hooks. It makes no paths, and so is several times faster.
std::vector<std::shared_ptr<Registry>> registries_under(const torch::nn::Module& root);

}  // namespace hookchain::detail
