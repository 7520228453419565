// Finds the registries under a root without walking it.
//
// It starts from the modules that have hooks, wherever they are, and looks each up in a remembered
// map of the tree. A remembered path is believed only after its links have been checked against the
// real modules. "Not in the tree" is believed only after the whole map has been.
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
  /// Parents first.
  std::vector<std::shared_ptr<Registry>> registries(Having having);

 private:
  using Key = Directory::Key;

  /// One place in the tree. `module` may dangle until the links down to it have been checked.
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
  /// Parents first. The root is node 0.
  std::vector<Node> nodes_;
  /// Each module's first place.
  std::unordered_map<Key, std::size_t> places_;
};

}  // namespace hookchain::detail
