#include "hookchain/tree.h"

#include <stdexcept>
#include <utility>

#include "tree_index.h"

namespace hookchain {

using detail::Having;

Tree::Tree(std::shared_ptr<torch::nn::Module> root) {
  if (!root) throw std::invalid_argument("hookchain: the root of a Tree is null");
  index_ = std::make_shared<detail::TreeIndex>(std::move(root));
}

std::size_t Tree::remove(std::string_view name) const {
  std::size_t removed = 0;
  for (const auto& registry : index_->registries(Having::any_hook)) {
    if (registry->remove(name)) ++removed;
  }
  return removed;
}

void Tree::reset() const {
  for (const auto& registry : index_->registries(Having::stateful_hook)) registry->reset();
}

void Tree::set_context(const std::optional<Context>& context) const {
  for (const auto& registry : index_->registries(Having::stateful_hook)) {
    registry->set_context(context);
  }
}

}  // namespace hookchain
