// The reference hook chain: the list, and how hooks are registered, removed, reset and called.
//
// Each module has a singly linked list of Nodes, from its newest hook to its oldest. After
// `add m a`, `add m b`, `add m c` and `remove m b`, the list of m is:
//
//     newest -> c (added at 3) -> b (added at 2, removed at 4) -> a (added at 1)
//
// Removing a hook changes no link. It only stamps the node with the time, and every walk passes
// over the nodes that were not alive at the time it asks about. Real registries go wrong when they
// splice or copy their lists, and the reference cannot share such a bug because it does neither.
//
// The files beside this one add exceptions, reactions, contexts, copies and the flat call order.
#include <algorithm>
#include <ranges>

#include "model/chain/reference.h"

namespace hookproof {

// The list.

void HookHistory::link(Node& node) {
  ModuleState& owner = state_of(node.module);
  Node*& newest = node.spec().global ? newest_global_ : owner.newest;
  node.older = alive_from(newest, now_);
  node.added = tick();
  newest = &node;
  Time& first = owner.first_hooked[node.spec().second ? 1 : 0];
  first = std::min(first, now_);
}

void HookHistory::unlink(Node& node) {
  node.removed = tick();
  unlinked_.push_back(&node);
}

// Register: refuse a name that is taken, run the attach callback, and link the hook in.

Node* Reference::add(const Operation& operation, OperationId id) {
  const Add& hook = *operation.as<Add>();
  const ModuleId module = operation.module | side_;
  const std::vector<Node*> others = history_.held(module, hook.spec.second);
  if (is_name_refused(hook, module, others)) return nullptr;
  limits::check(others.size() + 1, limits::nested_hooks, "hooks on one module");

  Node& node = history_.make({id, module, hook, operation.nested});
  if (!begin_edit(node, ActionKind::add, id)) return nullptr;
  attach(node, others);
  history_.link(node);
  return &node;
}

bool Reference::is_name_refused(const Add& hook, ModuleId module,
                                const std::vector<Node*>& others) const {
  if (dialect(hook.spec.second).duplicate == Dialect::Duplicate::stacks) return false;
  const auto has_name = [&, wanted = digest(hook.name)](const Node* other) {
    return other->name_digest == wanted && other->hook.name == hook.name;
  };
  return (!hook.spec.replace && std::ranges::any_of(others, has_name)) ||
         is_being_attached(hook, module);
}

// Remove: unlink the hook, and then run its detach callback.

void Reference::remove(ModuleId top, const Remove& remove, OperationId id) {
  const bool takes_all = dialect(remove.second).removal == Dialect::Removal::all;
  const std::vector<ModuleId> scope = tree_.scope(without_side(top), remove.recurse);
  std::optional<Pushed<Edit>> sweep;
  if (scope.size() > 1) sweep.emplace(edits_, Edit::sweep_of(top, remove, takes_all));

  // Most registries finish one module before they look at the next. A registry that defers its
  // detach callbacks first unlinks the hooks of all modules.
  const bool defers = dialect(remove.second).detach == Dialect::Detach::deferred;
  const std::size_t at_once = defers ? scope.size() : 1;
  for (std::span rest(scope); !rest.empty();) {
    const std::vector<Node*> nodes = to_remove(rest.first(at_once), remove);
    rest = rest.subspan(at_once);
    try {
      take_out(nodes, id, takes_all);
    } catch (const Thrown&) {
      leave_indeterminate(nodes);
      leave_indeterminate(to_remove(rest, remove));
      throw;
    }
  }
}

std::vector<Node*> Reference::to_remove(std::span<const ModuleId> modules,
                                        const Remove& remove) const {
  const bool by_name = dialect(remove.second).removal == Dialect::Removal::by_name;
  std::vector<Node*> nodes;
  for (const ModuleId module : modules) {
    const auto held =
        history_.held(module | side_, remove.second, by_name ? &remove.name : nullptr);
    nodes.insert(nodes.end(), held.begin(), held.end());
  }
  return nodes;
}

void Reference::take_out(const std::vector<Node*>& nodes, OperationId id, bool whole_module) {
  for (Node* node : nodes) {
    if (!begin_edit(*node, ActionKind::remove, id)) return;
    history_.unlink(*node);
    ++node->users;
  }
  for (Node* node : nodes) {
    if (--node->users == 0) detach(*node, whole_module);
  }
}

// Reset: each stateful hook forgets its states, newest hook first.

void Reference::reset(ModuleId top, bool recurse) {
  for (const ModuleId reached : tree_.scope(without_side(top), recurse)) {
    const auto chain = history_.chain(reached | side_);
    for (Node* node : std::views::reverse(chain)) {
      if (!node->spec().state) continue;
      node->uses.clear();
      if (dialect().reset == Dialect::Reset::clears) node->context.reset();
      emit({EventKind::reset, node->module, node->id});
    }
  }
}

// Call: the newest hook is outermost. Each hook runs its pre callback, then everything inside it,
// then its post callback. Inside the oldest hook is the module's own forward.

Value Reference::call(ModuleId module, Value value) {
  const Temporarily<std::size_t> depth(nested_modules_, nested_modules_ + 1);
  const Frame frame = begin_call(module);
  try {
    std::size_t& calls = history_.state_of(module).calls_running;
    const Temporarily<std::size_t> running(calls, calls + 1);
    Node* newest = history_.newest(module);
    value = is_flat(false) ? run_flat(false, newest, frame, value) : run_from(newest, frame, value);
  } catch (const Thrown&) {
    end_call(frame);
    throw;
  }
  end_call(frame);
  return value;
}

Value Reference::run_from(Node* node, const Frame& frame, Value value) {
  while (node) {
    if (!is_flat(node->spec().second)) return run_hook(*node, frame, value);
    Node* older = HookHistory::alive_from(node->older, frame.began);
    if (starts_flat_group(*node, frame)) return run_flat(true, older, frame, value);
    node = older;
  }
  return forward(frame.module, value);
}

Value Reference::run_hook(Node& node, const Frame& frame, Value value) {
  const Temporarily<std::size_t> depth(nested_hooks_, nested_hooks_ + 1);
  limits::check(nested_hooks_, limits::nested_hooks, "hooks nested in one call");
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
  const bool live = dialect().edits == Dialect::Edits::live;
  Node* next = HookHistory::alive_from(node.older, live ? history_.now() : frame.began);
  // No library promises that a hook which has left the chain sees later removals from it.
  if (live && !node.alive() && next != HookHistory::alive_from(node.older, node.removed - 1))
    relax();
  const Temporarily<bool> mode(grad_, grad_ && !switches_gradients_off(node, frame.module));
  return run_from(next, frame, value);
}

Value Reference::forward(ModuleId module, Value value) {
  emit({EventKind::forward, module, no_hook, value, {}, grad_});
  const ModuleId index = without_side(module);
  throw_if_failing(index);
  value = transform(positional_of(value), Site::forward, index);
  for (const ModuleId child : tree_.children(index)) value = call(child | side_, value);
  return value;
}

}  // namespace hookproof
