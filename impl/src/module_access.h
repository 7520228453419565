// Access to a Module's private tables. The public accessors copy all of a module's children, which
// makes checking one path as slow as walking the tree, and none of them can remove a parameter.
// Module befriends Cloneable<T> for any T, so a specialisation of Cloneable can reach the tables.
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
