// Parent and child relations, for a list of modules. A shared module is the child of each parent.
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
  /// In the order of a call. A module that is shared under one parent comes more than once.
  [[nodiscard]] const std::vector<ModuleId>& children(ModuleId module) const {
    return children_[module];
  }
  /// The module and, with `recurse`, its descendants, each once: parents first, siblings in order.
  [[nodiscard]] std::vector<ModuleId> scope(ModuleId module, bool recurse = true) const;
  /// Whether `inner` is `outer` or one of its descendants.
  [[nodiscard]] bool contains(ModuleId outer, ModuleId inner) const;
  /// Where it was declared. A root has depth 1.
  [[nodiscard]] std::size_t depth(ModuleId module) const;
  /// Whether some way down is longer than `levels`, as it is if a module contains itself.
  [[nodiscard]] bool deeper_than(std::size_t levels) const;

 private:
  std::vector<std::optional<ModuleId>> parents_;
  std::vector<std::vector<ModuleId>> children_;
  bool has_shares_ = false;
};

/// For each module, the leaves whose weights it holds too.
std::vector<std::vector<ModuleId>> ties_of(const std::vector<Module>& modules);

}  // namespace hookproof
