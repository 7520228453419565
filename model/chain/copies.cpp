// Copying and destroying the modules, and which hooks may still be in memory afterwards.
#include <algorithm>
#include <utility>

#include "model/chain/reference.h"

namespace hookproof {

void Reference::clone(const Clone& clone, OperationId id) {
  const auto is_here = [&](const Node* node) { return side_of(node->module) == side_; };
  if (clone.saved && !rules_.has(Feature::pickle_hooks) &&
      std::ranges::any_of(history_.all_alive(), is_here)) {
    plan_.skipped = true;
    return;
  }
  destroy(side_ ^ side_bit);
  if (dialect().copy == Dialect::Copy::hooked) copy_hooks(id);
  side_ ^= side_bit;
  has_spare_ = true;
}

void Reference::copy_hooks(OperationId id) {
  for (ModuleId index = 0; index < tree_.size(); ++index) {
    ModuleState& copy = history_.state_of(index | (side_ ^ side_bit));
    copy = history_.state_of(index | side_);
    copy.newest = nullptr;
    // A removed hook that may still be in memory may be copied with the rest.
    if (!history_.newest(index | side_)) copy.last_removed = nullptr;
  }
  for (const Node* node : history_.all_alive()) {
    if (node->spec().global) continue;
    observe(*node, node->module, {.kind = ActionKind::clone, .cause = id});
    Node twin = *node;
    twin.module ^= side_bit;
    twin.copied = true;
    history_.link(history_.make(std::move(twin)));
  }
}

void Reference::drop() {
  destroy(side_);
  side_ = std::exchange(has_spare_, false) ? side_ ^ side_bit : 0;
}

void Reference::destroy(ModuleId side) {
  for (const Node* node : history_.destroy(side)) {
    const Traits& traits = rules_.of(node->spec().second);
    if (traits.dialect.teardown == Dialect::Teardown::detaches &&
        traits.features.has(Feature::attach)) {
      step_.events.push_back({EventKind::detach, node->module, node->id});
    }
  }
  step_.sort_events();
}

void Reference::collect(OperationId id) const {
  if (!observer_.wants(ActionKind::collect)) return;
  for (const Node* node : history_.all_alive())
    observe(*node, node->module, {.kind = ActionKind::collect, .cause = id});
  for (const auto& [node, module] : removed_but_retained()) {
    Node seen = *node;
    seen.copied = seen.copied || node->destroyed || node->module != module;
    observe(seen, module, {.kind = ActionKind::collect, .cause = id});
  }
}

std::vector<std::pair<const Node*, ModuleId>> Reference::removed_but_retained() const {
  std::vector<std::pair<const Node*, ModuleId>> found;
  for (ModuleId index = 0; index < tree_.size(); ++index) {
    for (const ModuleId module : {index, index | side_bit}) {
      if (!history_.newest(module)) continue;
      for (const Node* node = history_.state_of(module).last_removed; node;
           node = node->removed_before) {
        const bool is_original = node->module == module && !node->destroyed;
        if (is_original || !node->spec().global) found.emplace_back(node, module);
      }
    }
  }
  return found;
}

bool Reference::is_registered(HookId hook) const {
  const auto is_alive = [](const Node* node) { return node && node->alive(); };
  return is_alive(history_.find(hook, 0)) || is_alive(history_.find(hook, side_bit));
}

std::set<HookId> Reference::retained() const {
  std::set<HookId> hooks;
  for (const Node* node : history_.all_alive()) hooks.insert(node->id);
  for (const auto& [node, module] : removed_but_retained()) hooks.insert(node->id);
  return hooks;
}

}  // namespace hookproof
