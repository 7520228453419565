// The only compiled part of hookchain that needs LibTorch's headers.
#include "children.h"

#include <torch/nn/cloneable.h>

namespace hookchain::detail {
struct ChildAccess;
}

// Every public way to a child copies all its siblings, which would make checking one path cost as
// much as the tree. Module befriends Cloneable<T> for any T, so a specialisation can read them.
template <>
class torch::nn::Cloneable<hookchain::detail::ChildAccess> {
 public:
  static const auto& of(const Module& module) { return module.children_; }
};

namespace hookchain::detail {

using Children = torch::nn::Cloneable<ChildAccess>;

std::size_t child_count(const torch::nn::Module& module) { return Children::of(module).size(); }

const torch::nn::Module* child_at(const torch::nn::Module& module, std::size_t index) {
  return Children::of(module)[index].value().get();
}

}  // namespace hookchain::detail
