// A Module's own tables. Every public way to a child copies all its siblings, which would make
// checking one path cost as much as the tree, and there is no public way to take a parameter out.
// Module befriends Cloneable<T> for any T, so a specialisation can reach them.
#pragma once

#include <torch/nn/cloneable.h>

namespace hookchain::detail {
struct TablesTag;
}

template <>
class torch::nn::Cloneable<hookchain::detail::TablesTag> {
 public:
  static const auto& children(const Module& module) { return module.children_; }
  static auto& parameters(Module& module) { return module.parameters_; }
  static auto& buffers(Module& module) { return module.buffers_; }
};

namespace hookchain::detail {
using Tables = torch::nn::Cloneable<TablesTag>;
}
