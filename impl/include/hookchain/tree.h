// Removal, reset and context over a module and all its descendants.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "hookchain/registry.h"

namespace hookchain {

/// Each operation walks the modules as they are then, since LibTorch does not report when one is
/// registered, replaced or moved.
///
/// Operations visit parents before children, siblings in order of registration, and a shared module
/// once. Methods are thread-safe, but must not run while the tree's structure is being changed.
class Tree {
 public:
  /// Keeps `root` alive. Throws std::invalid_argument if it is null.
  explicit Tree(std::shared_ptr<torch::nn::Module> root);

  /// Returns the number of hooks removed. All of them are removed before the first detach runs.
  std::size_t remove(std::string_view name) const;
  void reset() const;
  void set_context(const std::optional<Context>& context) const;

  /// Prints each hooked module's path and hooks.
  friend std::ostream& operator<<(std::ostream& stream, const Tree& tree);

 private:
  std::shared_ptr<torch::nn::Module> root_;
};

/// Sets a context on a tree, and clears it when the scope ends, even by an exception. It does not
/// restore an earlier context.
class [[nodiscard]] ContextScope {
 public:
  ContextScope(Tree tree, const Context& context) : tree_(std::move(tree)) {
    tree_.set_context(context);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope() { tree_.set_context(std::nullopt); }

 private:
  Tree tree_;
};

}  // namespace hookchain
