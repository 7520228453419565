// The reference's calls.
#include <algorithm>

#include "model/program/limits.h"
#include "model/chain/reference.h"

namespace hookproof {

using Edits = Dialect::Edits;

bool Reference::call(const Operation& operation, OperationId id, std::size_t scopes_entered) {
  const ModuleId module = operation.module | side_;
  if (scopes_entered == operation.nested.size()) {
    const Temporarily<OperationId> innermost(calling_, id);
    const Value output = enter(module, call_input(id, operation.as<Call>()->kwargs));
    emit({EventKind::output, module, no_hook, output});
    return true;
  }
  const Temporarily<std::size_t> nested(nested_operations_, nested_operations_ + 1);
  const Operation& opener = operation.nested[scopes_entered].operation;
  const OperationId opener_id = nested_id(id, scopes_entered);
  Node* scoped = opener.as<Add>() ? add(opener, opener_id) : nullptr;
  if (opener.as<Add>() && !scoped) return false;
  if (!scoped) perform(opener, opener_id);
  const auto leave = [&](bool throws) {
    if (!scoped) set_context(opener.module | side_, {}, opener_id, ActionKind::leave, throws);
    if (scoped && scoped->alive()) take_out({scoped}, opener_id, false);
  };
  bool accepted = false;
  try {
    accepted = call(operation, id, scopes_entered + 1);
  } catch (const Thrown&) {
    leave(true);
    throw;
  }
  leave(false);
  return accepted;
}

Value Reference::enter(ModuleId module, Value value) {
  const Temporarily<std::size_t> depth(nested_modules_, nested_modules_ + 1);
  check_limit(nested_modules_, limits::nested_modules, "modules running at once");
  if (observer_.kinds[static_cast<std::size_t>(ActionKind::call)]) {
    for (const Node* node : history_.chain(module)) {
      observe(*node, module, {.kind = ActionKind::call, .cause = calling_});
    }
  }
  Frame frame{module, history_.now()};
  for (const bool second : {false, true}) {
    const bool exists = !second || rules_.second;
    if (exists && dialect(second).order == Dialect::Order::flat) {
      frame.flat[second ? 1 : 0] = flat_order(module, second);
    }
  }
  std::vector<Node*> used;
  if (dialect().detach == Dialect::Detach::deferred) used = history_.chain(module);
  for (Node* node : used) ++node->users;
  try {
    std::size_t& calls = history_.state_of(module).calls_running;
    const Temporarily<std::size_t> running(calls, calls + 1);
    // A flat first registry is outside everything else.
    Node* newest = history_.newest(module);
    value = dialect().order == Dialect::Order::flat ? run_flat(false, newest, frame, value)
                                                    : run_from(newest, frame, value);
  } catch (const Thrown&) {
    release(used);
    throw;
  }
  release(used);
  return value;
}

/// Runs `node`'s layer and everything inside it. Inside the last hook is the module's own forward.
/// The hooks of a flat second registry are one layer, which stands where the oldest of them does.
Value Reference::run_from(Node* node, const Frame& frame, Value value) {
  const auto& group = frame.flat[1];
  for (; node; node = HookHistory::alive_from(node->older, frame.began)) {
    if (dialect(node->spec().second).order == Dialect::Order::nested) {
      return run_nested(*node, frame, value);
    }
    const auto is_older = [&](const Node* other) { return other->added < node->added; };
    if (node->spec().second && std::none_of(group.begin(), group.end(), is_older)) {
      return run_flat(true, HookHistory::alive_from(node->older, frame.began), frame, value);
    }
  }
  return forward(frame.module, value);
}

Value Reference::run_nested(Node& node, const Frame& frame, Value value) {
  const Temporarily<std::size_t> depth(nested_hooks_, nested_hooks_ + 1);
  check_limit(nested_hooks_, limits::nested_hooks, "hooks nested in one call");
  const HookSpec& spec = node.spec();
  if (spec.pre) value = callback(node, frame.module, Point::pre, value);
  try {
    if (spec.around == Around::none) {
      value = run_inward(node, frame, value);
    } else {
      const Value argument = callback(node, frame.module, Point::around, value);
      value = positional_of(argument);
      for (int i = 0; i < spec.inward_calls(); ++i) {
        value = resume(value, run_inward(node, frame, argument), node.id);
      }
    }
  } catch (const Thrown&) {
    if (spec.always) callback(node, frame.module, Point::unwind);
    throw;
  }
  return spec.post ? callback(node, frame.module, Point::post, value) : value;
}

Value Reference::run_inward(Node& node, const Frame& frame, Value value) {
  const bool live = dialect().edits == Edits::live;
  Node* next = HookHistory::alive_from(node.older, live ? history_.now() : frame.began);
  // A hook that is out of the chain need not hear of later removals.
  if (live && !node.alive() && next != HookHistory::alive_from(node.older, node.removed - 1)) relax();
  const Temporarily<bool> mode(grad_, grad_ && !switches_gradients_off(node, frame.module));
  return run_from(next, frame, value);
}

Value Reference::run_flat(bool second, Node* inner, const Frame& frame, Value value) {
  const bool live = dialect().edits == Edits::live;
  const auto& at_entry = frame.flat[second ? 1 : 0];
  const Temporarily<std::size_t> depth(nested_hooks_, nested_hooks_ + at_entry.size());
  std::set<const Node*> done;
  try {
    for (Node* node : at_entry) {
      if (!node->spec().pre || (live && !node->alive())) continue;
      value = callback(*node, frame.module, Point::pre, value);
    }
    {
      const auto is_nograd = [&](Node* node) {
        return switches_gradients_off(*node, frame.module);
      };
      const Temporarily<bool> mode(
          grad_, grad_ && std::none_of(at_entry.begin(), at_entry.end(), is_nograd));
      value = run_from(inner, frame, value);
    }
    for (Node* node : in_phase(frame, second)) {
      if (live && !node->alive()) continue;
      if (node->spec().always) done.insert(node);
      if (node->spec().post) {
        value = callback(*node, frame.module, Point::post, value);
      } else if (node->spec().always) {
        // Here it is a post callback that does nothing unless there is an exception.
        observe(*node, frame.module,
                {.kind = ActionKind::post, .cause = node->id, .removed = !node->alive()});
      }
    }
  } catch (const Thrown&) {
    unwind_flat(in_phase(frame, second), done, frame.module);
    throw;
  }
  return value;
}

void Reference::unwind_flat(const std::vector<Node*>& hooks, const std::set<const Node*>& done,
                            ModuleId module) {
  const auto due = [&](std::vector<Node*> nodes) {
    std::erase_if(nodes, [&](const Node* n) { return !n->spec().always || done.contains(n); });
    return nodes;
  };
  const bool snapshot = dialect().edits == Edits::snapshot;
  const Time began = history_.now();
  for (Node* node : due(hooks)) {
    // Without a snapshot, nothing says whether unwinding sees the edits that it makes itself.
    if (!snapshot && !node->alive()) relax();
    callback(*node, module, Point::unwind);
    const auto now = due(flat_order(module, node->spec().second));
    const auto is_new = [&](const Node* other) { return other->added > began; };
    if (!snapshot && std::any_of(now.begin(), now.end(), is_new)) relax();
  }
}

/// Global hooks, then those put in front with the newest first, then the others.
std::vector<Node*> Reference::flat_order(ModuleId module, bool second) const {
  std::vector<Node*> own = history_.chain(module);
  const auto others = std::stable_partition(own.begin(), own.end(),
                                            [](const Node* node) { return node->spec().prepend; });
  std::reverse(own.begin(), others);
  std::vector<Node*> order = history_.globals();
  order.insert(order.end(), own.begin(), own.end());
  std::erase_if(order, [&](const Node* node) { return node->spec().second != second; });
  return order;
}

/// The hooks for the post callbacks, or for unwinding.
std::vector<Node*> Reference::in_phase(const Frame& frame, bool second) {
  const auto& at_entry = frame.flat[second ? 1 : 0];
  if (dialect().edits != Edits::per_phase) return at_entry;
  auto now = flat_order(frame.module, second);
  // A call that began with no callback to run may have gone straight to the forward.
  const auto shows = [](const Node* node) {
    return node->spec().has_callback() || node->spec().always;
  };
  if (std::none_of(at_entry.begin(), at_entry.end(), shows) &&
      std::any_of(now.begin(), now.end(), shows)) {
    relax();
  }
  return now;
}

bool Reference::switches_gradients_off(const Node& node, ModuleId module) const {
  return node.spec().nograd && !observe(node, module, {.kind = ActionKind::nograd, .cause = node.id});
}

Value Reference::forward(ModuleId module, Value value) {
  emit({EventKind::forward, module, no_hook, value, {}, grad_});
  const ModuleId index = without_side(module);
  if (!plan_.relaxed_from && failing_.erase(index) > 0) {
    plan_.injections.push_back({Injection::Kind::module_throws, index});
    throw Thrown{};
  }
  value = transform(positional_of(value), Site::forward, index);
  for (const ModuleId child : tree_.children(index)) value = enter(child | side_, value);
  return value;
}

}  // namespace hookproof
