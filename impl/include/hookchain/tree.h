// Removal, reset and context over a module and all its descendants.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>

#include "hookchain/registry.h"

namespace hookchain {

namespace detail {
class TreeIndex;
}

/// Keep one for as long as the model: it remembers where the modules are, and is never stale, even
/// when modules are registered, replaced or moved. An operation costs time in proportion to the
/// modules that have the hooks in question, times their depth. While modules outside the tree have
/// such hooks too, it adds a comparison for each module inside, because LibTorch gives no notice
/// when one is grafted in.
///
/// Parents come before children, siblings in order of registration, and a shared module is reached
/// once. Methods are thread-safe, but may not overlap a change to the modules' own structure.
class Tree {
 public:
  /// Keeps `root` alive. Throws std::invalid_argument if it is null. Copies share what they know.
  explicit Tree(std::shared_ptr<torch::nn::Module> root);

  /// Gives the number of hooks removed. All are out of their chains before the first detach.
  std::size_t remove(std::string_view name) const;
  void reset() const;
  void set_context(const std::optional<Context>& context) const;

  /// Each hooked module's path and hooks. This one walks the tree.
  friend std::ostream& operator<<(std::ostream& stream, const Tree& tree);

 private:
  std::shared_ptr<detail::TreeIndex> index_;
};

/// Sets a context on a tree, and clears it when the scope ends, by an exception too. It does not
/// bring an earlier context back.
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
