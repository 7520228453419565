// The parent and child relations of a program's modules. A shared module is a child of each parent.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "model/program/program.h"

namespace hookproof {

class ModuleTree {
 public:
  explicit ModuleTree(const std::vector<Module>& modules);

  [[nodiscard]] std::size_t size() const { return children_.size(); }
  /// Returns the children in the order in which a call runs them. A module that is shared twice
  /// under one parent comes twice.
  [[nodiscard]] const std::vector<ModuleId>& children(ModuleId module) const {
    return children_[module];
  }
  /// Returns the module and, with `recurse`, its descendants, each once: parents first, siblings in
  /// order.
  [[nodiscard]] std::vector<ModuleId> scope(ModuleId module, bool recurse = true) const;
  /// Whether `inner` is `outer` or one of its descendants.
  [[nodiscard]] bool contains(ModuleId outer, ModuleId inner) const;
  /// Returns the depth of the place where the module was declared. A root has depth 1.
  [[nodiscard]] std::size_t depth(ModuleId module) const;
  /// Whether some path from a root is longer than `levels`, as one is if a module contains itself.
  [[nodiscard]] bool deeper_than(std::size_t levels) const;

 private:
  std::vector<std::optional<ModuleId>> parents_;
  std::vector<std::vector<ModuleId>> children_;
  bool has_shares_ = false;
};

/// Returns, for each module, the leaves whose weights it also holds.
std::vector<std::vector<ModuleId>> ties_of(const std::vector<Module>& modules);

}  // namespace hookproof
