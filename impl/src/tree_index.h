// Finds the registries under a root without walking the tree.
//
// It takes every module in the process that has hooks, and looks it up in a cached map of the tree.
// If the module is in the map, only the links on its path are checked against the real modules. If
// it is not, the whole map is checked. A map that is out of date is rebuilt.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "directory.h"

namespace hookchain::detail {

class TreeIndex {
 public:
  explicit TreeIndex(std::shared_ptr<torch::nn::Module> root) : root_(std::move(root)) {}

  [[nodiscard]] const torch::nn::Module& root() const { return *root_; }
  /// Returns the registries in the tree that have such a hook, with parents first.
  std::vector<std::shared_ptr<Registry>> registries(Having having);

 private:
  using Key = Directory::Key;

  /// One position in the tree. `module` may dangle until the links down to it have been checked.
  struct Node {
    Key module;
    std::size_t parent;
    std::size_t slot;
    std::size_t children;
  };

  std::vector<Key> members(const std::vector<Key>& modules);
  [[nodiscard]] bool is_linked(const Node& node) const;
  [[nodiscard]] bool is_reachable(std::size_t index) const;
  [[nodiscard]] bool is_unchanged() const;
  void visit(Key module, std::size_t parent, std::size_t slot);

  std::shared_ptr<torch::nn::Module> root_;
  std::mutex mutex_;
  /// Parents come before their children. The root is node 0.
  std::vector<Node> nodes_;
  /// The index of each module's first node.
  std::unordered_map<Key, std::size_t> places_;
};

}  // namespace hookchain::detail
