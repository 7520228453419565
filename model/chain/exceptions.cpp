// What happens when a callback or a forward throws: which edits are undone, which hooks are left in
// an unknown state, and which callbacks run while the exception leaves a call.
#include <algorithm>

#include "model/chain/reference.h"

namespace hookproof {

void Reference::attach(Node& node, const std::vector<Node*>& others) {
  const bool replaces = node.spec().replace;
  const bool reattaches = dialect(node.spec().second).append == Dialect::Append::reattaches;
  const std::size_t events_before = step_.events.size();
  try {
    // No library promises whether it detaches the old hooks before their replacement fails.
    if (replaces && !will_throw(node, Point::attach)) {
      for (Node* other : others) other->replaced = true;
      take_out(others, node.id, true);
    } else if (reattaches && !replaces) {
      for (Node* other : others) attachment(*other, Point::detach, true);
      for (Node* other : others) attachment(*other, Point::attach, true);
    }
    attachment(node, Point::attach, reattaches || replaces);
  } catch (const Thrown&) {
    if (replaces && !others.empty()) {
      leave_indeterminate(others);
      plan_.relaxed_from = events_before;
    }
    if (reattaches && !others.empty()) {
      // The library may put the other hooks back in any way, but they must still run afterwards.
      relax();
      for (Node* other : others) other->after_failed_edit = true;
    }
    throw;
  }
  // In a relaxed call the hook does not throw. It must then not throw later, when it is reattached.
  if (node.spec().throws_at(Point::attach)) {
    spent_.insert({Injection::Kind::hook_throws, node.id, Point::attach});
  }
}

void Reference::detach(Node& node, bool whole_module) {
  if (observe(node, node.module, {.kind = ActionKind::detach, .cause = node.id})) return;
  attachment(node, Point::detach, whole_module);
}

bool Reference::will_throw(const Node& node, Point point) const {
  return node.spec().throws_at(point) && !plan_.relaxed_from &&
         !spent_.contains({Injection::Kind::hook_throws, node.id, point}) &&
         (point != Point::detach || nested_operations_ == 0);
}

void Reference::throw_if_due(const Node& node, Point point) {
  const Injection exception{Injection::Kind::hook_throws, node.id, point};
  const bool throws = will_throw(node, point);
  if (!node.spec().throws_at(point) || !spent_.insert(exception).second) return;
  if (throws) {
    plan_.injections.push_back(exception);
    throw Thrown{};
  }
  // A failed detach leaves its hook indeterminate, which can be settled only between operations.
  ++plan_.omitted;
}

void Reference::throw_if_failing(ModuleId module) {
  if (plan_.relaxed_from || failing_.erase(module) == 0) return;
  plan_.injections.push_back({Injection::Kind::module_throws, module});
  throw Thrown{};
}

void Reference::leave_indeterminate(const std::vector<Node*>& nodes) {
  for (Node* node : nodes) {
    relax();
    node->after_failed_edit = true;
    node->users = 0;
    plan_.indeterminate.push_back({without_side(node->module), node->id, node->spec().second});
  }
}

void Reference::settle(const IndeterminateHook& hook, bool kept) {
  Node& node = *history_.find(hook.hook, side_);
  if (!kept && node.alive()) return history_.unlink(node);
  node.removed = kept ? never : std::min(node.removed, history_.tick());
}

void Reference::adopt(const Event& event) {
  Node* node = event.state.uses > 0 ? history_.find(event.hook, event.module) : nullptr;
  if (node) node->uses[event.state.context] = event.state.uses;
}

void Reference::unwind_flat(const std::vector<Node*>& hooks, const std::set<const Node*>& done,
                            ModuleId module) {
  const auto due = [&](std::vector<Node*> nodes) {
    std::erase_if(nodes, [&](const Node* n) { return !n->spec().always || done.contains(n); });
    return nodes;
  };
  const bool snapshot = dialect().edits == Dialect::Edits::snapshot;
  const Time began = history_.now();
  for (Node* node : due(hooks)) {
    // Without a snapshot, nothing says whether unwinding sees the edits that it makes itself.
    if (!snapshot && !node->alive()) relax();
    callback(*node, module, Point::unwind);
    const auto now = due(flat_order(module, node->spec().second));
    const auto is_new = [&](const Node* other) { return other->added > began; };
    if (!snapshot && std::ranges::any_of(now, is_new)) relax();
  }
}

}  // namespace hookproof
