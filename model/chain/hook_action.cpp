// Tells the Observer what the reference is about to do.
#include <algorithm>

#include "model/chain/reference.h"

namespace hookproof {

bool Reference::observe(const Node& node, ModuleId module, HookAction action) const {
  if (!observer_.wants(action.kind)) return false;
  action.spec = node.spec();
  action.copied = node.copied;
  action.replaced = node.replaced;
  const auto neighbours = [&] {
    Neighbours found;
    for (const Node* other : history_.chain(module)) {
      if (other == &node) continue;
      (other->added < node.added ? found.older : found.newer).push_back(other->spec());
    }
    std::reverse(found.older.begin(), found.older.end());
    return found;
  };
  action.neighbours = std::cref(neighbours);
  for (const Running& callback : running_) {
    if (callback.module != module && !node.spec().global) continue;
    action.inside.push_back(callback.point);
    if (callback.node->added > node.added) action.under.push_back(callback.point);
  }
  return observer_.see(action);
}

void Reference::observe_descent(ModuleId top, OperationId id) const {
  if (!observer_.wants(ActionKind::descend)) return;
  std::map<ModuleId, std::size_t> levels;
  const std::function<std::size_t(ModuleId)> count = [&](ModuleId module) {
    if (levels.contains(module)) return levels[module];
    std::size_t below = 0;
    for (const ModuleId child : tree_.children(module)) below = std::max(below, count(child));
    return levels[module] = below + 1;
  };
  observer_.see({.kind = ActionKind::descend,
                 .cause = id,
                 .neighbours = [] { return Neighbours{}; },
                 .levels = count(top)});
}

bool Reference::is_overtaken(const Node& node) const {
  const ModuleId own = without_side(node.module);
  for (ModuleId other = 0; other < tree_.size(); ++other) {
    const Time context = history_.state_of(other | side_).first_context;
    if (other != own && context < history_.state_of(node.module).first_hooked[0] &&
        tree_.contains(other, own)) {
      return true;
    }
  }
  return false;
}

bool Reference::switches_gradients_off(const Node& node, ModuleId module) const {
  return node.spec().nograd &&
         !observe(node, module, {.kind = ActionKind::nograd, .cause = node.id});
}

}  // namespace hookproof
