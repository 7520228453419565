#include "model/oracles/residency.h"

#include <algorithm>
#include <map>
#include <set>

#include "model/program/limits.h"
#include "model/program/tree.h"

namespace hookproof {
namespace {

/// Each weight is identified by the module that owns it.
using Weights = std::set<ModuleId>;

bool has_weight(const Module& module) {
  return !module.shares && module.kind == ModuleKind::linear;
}

class Groups {
 public:
  Groups(const std::vector<Module>& modules, Grouping grouping)
      : modules_(modules), tree_(modules), ties_(ties_of(modules)) {
    group_of_[0] = 0;
    for (const ModuleId member : grouping.leaf ? tree_.scope(0) : tree_.children(0)) {
      group_of_.try_emplace(member, 1 + (group_of_.size() - 1) / grouping.size);
    }
    for (const auto& [member, group] : group_of_) gather(member, groups_[group]);
  }

  std::size_t max_running(ModuleId module, Weights held) {
    visit();
    if (const auto member = group_of_.find(module); member != group_of_.end()) {
      held.insert(groups_[member->second].begin(), groups_[member->second].end());
    }
    std::size_t most = held.size();
    for (const ModuleId child : tree_.children(module)) {
      most = std::max(most, max_running(child, held));
    }
    return most;
  }

  [[nodiscard]] std::size_t largest() const {
    std::size_t most = 0;
    for (const auto& [group, weights] : groups_) most = std::max(most, weights.size());
    return most;
  }

 private:
  void visit() {
    if (++visits_ <= limits::forwards_per_step) return;
    throw LimitError("over the limit of " + std::to_string(limits::forwards_per_step) +
                     " forwards in one step");
  }

  void gather(ModuleId module, Weights& weights) {
    visit();
    if (has_weight(modules_[module])) weights.insert(module);
    weights.insert(ties_[module].begin(), ties_[module].end());
    for (const ModuleId child : tree_.children(module)) {
      if (!group_of_.contains(child)) gather(child, weights);
    }
  }

  const std::vector<Module>& modules_;
  ModuleTree tree_;
  std::vector<std::vector<ModuleId>> ties_;
  std::map<ModuleId, std::size_t> group_of_;
  std::map<std::size_t, Weights> groups_;
  std::size_t visits_ = 0;
};

}  // namespace

std::size_t count_weights(const std::vector<Module>& modules) {
  return static_cast<std::size_t>(std::count_if(modules.begin(), modules.end(), has_weight));
}

std::size_t most_resident(const std::vector<Module>& modules, Grouping grouping) {
  Groups groups(modules, grouping);
  return groups.max_running(0, {}) + (grouping.prefetch ? groups.largest() : 0);
}

}  // namespace hookproof
