// Copying and destroying the modules, and which hooks may still be in memory afterwards.
#include <algorithm>
#include <utility>

#include "model/chain/reference.h"

namespace hookproof {

void Reference::clone(const Clone& clone, OperationId id) {
  const auto is_hooked = [&](const Node& node) {
    return node.alive() && side_of(node.module) == side_;
  };
  if (clone.saved && !rules_.has(Feature::pickle_hooks) &&
      std::any_of(history_.nodes().begin(), history_.nodes().end(), is_hooked)) {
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
  }
  std::vector<Node*> alive;
  // A removed hook that may still be in memory may be copied with the rest.
  for (std::size_t i = 0, count = history_.nodes().size(); i < count; ++i) {
    const Node& node = history_.nodes()[i];
    if (side_of(node.module) != side_ || node.spec().global || !is_retained(node)) continue;
    if (node.alive()) observe(node, node.module, {.kind = ActionKind::clone, .cause = id});
    Node twin = node;
    twin.module ^= side_bit;
    twin.copied = true;
    Node& made = history_.make(std::move(twin));
    if (node.alive()) alive.push_back(&made);
  }
  // A hook that is added by an attach callback is made after that callback's hook but linked first.
  std::sort(alive.begin(), alive.end(), [](Node* a, Node* b) { return a->added < b->added; });
  for (Node* node : alive) history_.link(*node);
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
  for (const Node& node : history_.nodes()) {
    if (is_retained(node)) observe(node, node.module, {.kind = ActionKind::collect, .cause = id});
  }
}

bool Reference::is_retained(const Node& node) const {
  return node.alive() || (node.added != never && !node.destroyed && history_.newest(node.module));
}

std::set<HookId> Reference::retained() const {
  std::set<HookId> hooks;
  for (const Node& node : history_.nodes()) {
    if (is_retained(node)) hooks.insert(node.id);
  }
  return hooks;
}

}  // namespace hookproof
