#include "model/program/tree.h"

#include <algorithm>
#include <numeric>

namespace hookproof {

ModuleTree::ModuleTree(const std::vector<Module>& modules) : children_(modules.size()) {
  parents_.reserve(modules.size());
  for (ModuleId id = 0; id < modules.size(); ++id) {
    const Module& module = modules[id];
    parents_.push_back(module.parent);
    if (module.tie) continue;
    if (module.parent) children_[*module.parent].push_back(module.shares.value_or(id));
    has_shares_ = has_shares_ || module.shares;
  }
}

std::vector<ModuleId> ModuleTree::scope(ModuleId module, bool recurse) const {
  if (!recurse) return {module};
  std::vector<ModuleId> found;
  std::vector<bool> seen(has_shares_ ? size() : 0);
  for (std::vector<ModuleId> pending{module}; !pending.empty();) {
    const ModuleId next = pending.back();
    pending.pop_back();
    if (has_shares_) {
      if (seen[next]) continue;
      seen[next] = true;
    }
    found.push_back(next);
    pending.insert(pending.end(), children_[next].rbegin(), children_[next].rend());
  }
  return found;
}

bool ModuleTree::contains(ModuleId outer, ModuleId inner) const {
  for (std::optional<ModuleId> at = inner; at; at = parents_[*at]) {
    if (*at == outer) return true;
  }
  return has_shares_ && std::ranges::count(scope(outer), inner) > 0;
}

std::size_t ModuleTree::depth(ModuleId module) const {
  std::size_t levels = 0;
  for (std::optional<ModuleId> at = module; at; at = parents_[*at]) ++levels;
  return levels;
}

bool ModuleTree::deeper_than(std::size_t levels) const {
  std::vector<ModuleId> level(size());
  std::iota(level.begin(), level.end(), 0);
  for (; levels > 0 && !level.empty(); --levels) {
    std::vector<ModuleId> next;
    for (const ModuleId module : level) {
      next.insert(next.end(), children_[module].begin(), children_[module].end());
    }
    std::ranges::sort(next);
    next.erase(std::unique(next.begin(), next.end()), next.end());
    level = std::move(next);
  }
  return !level.empty();
}

std::vector<std::vector<ModuleId>> ties_of(const std::vector<Module>& modules) {
  std::vector<std::vector<ModuleId>> ties(modules.size());
  for (const Module& module : modules) {
    if (module.tie && module.parent && module.shares)
      ties[*module.parent].push_back(*module.shares);
  }
  return ties;
}

}  // namespace hookproof
