#include "tree_index.h"

#include <algorithm>

#include "children.h"

namespace hookchain::detail {

std::vector<std::shared_ptr<Registry>> TreeIndex::registries(Having having) {
  const Directory& directory = Directory::instance();
  std::vector<std::shared_ptr<Registry>> found;
  for (const Key module : members(directory.modules(having))) {
    if (auto registry = directory.find(module)) found.push_back(std::move(registry));
  }
  return found;
}

std::vector<TreeIndex::Key> TreeIndex::members(const std::vector<Key>& modules) {
  const std::lock_guard lock(mutex_);
  std::vector<std::size_t> places;
  const auto locate = [&] {
    places.clear();
    for (const Key module : modules) {
      if (const auto place = places_.find(module); place != places_.end()) {
        places.push_back(place->second);
      }
    }
  };
  locate();
  const bool all_confirmed =
      places.size() == modules.size() &&
      std::all_of(places.begin(), places.end(), [&](auto place) { return is_reachable(place); });
  if (!all_confirmed && !is_unchanged()) {
    nodes_.clear();
    places_.clear();
    visit(root_.get(), 0, 0);
    locate();
  }
  std::sort(places.begin(), places.end());
  std::vector<Key> found;
  found.reserve(places.size());
  for (const std::size_t place : places) found.push_back(nodes_[place].module);
  return found;
}

/// The parent must be known to be alive.
bool TreeIndex::is_linked(const Node& node) const {
  const torch::nn::Module& parent = *nodes_[node.parent].module;
  return node.slot < child_count(parent) && child_at(parent, node.slot) == node.module;
}

bool TreeIndex::is_reachable(std::size_t index) const {
  return index == 0 || (is_reachable(nodes_[index].parent) && is_linked(nodes_[index]));
}

bool TreeIndex::is_unchanged() const {
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    const Node& node = nodes_[index];
    if (index > 0 && !is_linked(node)) return false;
    if (node.module && child_count(*node.module) != node.children) return false;
  }
  return !nodes_.empty();
}

void TreeIndex::visit(Key module, std::size_t parent, std::size_t slot) {
  const std::size_t index = nodes_.size();
  const std::size_t children = module ? child_count(*module) : 0;
  nodes_.push_back({module, parent, slot, children});
  if (!module || !places_.emplace(module, index).second) return;
  for (std::size_t i = 0; i < children; ++i) visit(child_at(*module, i), index, i);
}

}  // namespace hookchain::detail
