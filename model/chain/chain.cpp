#include "model/chain/reference.h"

#include <algorithm>
#include <utility>

#include "model/program/limits.h"

namespace hookproof {

Reference::Reference(const std::vector<Module>& modules, const Rules& rules, Observer observer)
    : tree_(modules), rules_(rules), observer_(std::move(observer)), history_(modules.size()) {}

Step Reference::apply(const Operation& operation) {
  plan_ = {};
  history_.compact();
  step_began_ = history_.now();
  try {
    if (!perform(operation, next_id_++)) step_.outcome = Outcome::refused;
  } catch (const Thrown&) {
    step_.outcome = Outcome::failed;
  }
  return std::exchange(step_, {});
}

Step Reference::destroy() {
  plan_ = {};
  step_began_ = history_.now();
  destroy(0);
  destroy(side_bit);
  return std::exchange(step_, {});
}

bool Reference::perform(const Operation& operation, OperationId id) {
  const ModuleId module = operation.module | side_;
  if (operation.as<Add>()) return add(operation, id) != nullptr;
  if (operation.as<Call>()) return call(operation, id, 0);
  std::visit(
      Overloaded{
          [&](const Remove& action) { remove(module, action, id); },
          [&](const Reset& action) { reset(module, action.recurse); },
          [&](const Context& action) { set_context(module, action, id, ActionKind::context, false); },
          [&](const List& action) { list(module, action.second); },
          [&](const Fail&) { failing_.insert(operation.module); },
          [&](const Grad& action) { grad_ = action.on; },
          [&](const Clone& action) { clone(action, id); },
          [&](const Swap&) { side_ ^= has_spare_ ? side_bit : 0; },
          [&](const Drop&) {
            destroy(side_);
            side_ = std::exchange(has_spare_, false) ? side_ ^ side_bit : 0;
          },
          [&](const Collect&) { collect(id); },
          // Reload has events only when something is wrong.
          [](const auto&) {},
      },
      operation.action);
  return true;
}

Node* Reference::add(const Operation& operation, OperationId id) {
  const Add& hook = *operation.as<Add>();
  const ModuleId module = operation.module | side_;
  const bool second = hook.spec.second;
  const auto others = history_.held(module, second);
  const auto has_name = [&, wanted = digest(hook.name)](const Node* other) {
    return other->name_digest == wanted && other->hook.name == hook.name;
  };
  const auto reserves_name = [&](const Edit& edit) {
    return edit.attaching && edit.module == module && edit.second == second &&
           edit.name == hook.name;
  };
  if (dialect(second).duplicate == Dialect::Duplicate::refused &&
      ((!hook.spec.replace && std::any_of(others.begin(), others.end(), has_name)) ||
       std::any_of(edits_.begin(), edits_.end(), reserves_name))) {
    return nullptr;
  }
  check_limit(others.size() + 1, limits::nested_hooks, "hooks on one module");

  Node& node = history_.make({id, module, hook, operation.nested});
  note_overlap(node);
  if (observe(node, module,
              {.kind = ActionKind::add, .cause = id, .throws = will_throw(node, Point::attach)})) {
    return nullptr;
  }
  const bool reattaches = dialect(second).append == Dialect::Append::reattaches;
  const std::size_t events_before = step_.events.size();
  try {
    // Whether the others are detached before a replacement fails is the library's affair.
    if (!hook.spec.replace || !will_throw(node, Point::attach)) make_room(node, others);
    attachment(node, Point::attach, reattaches || hook.spec.replace);
  } catch (const Thrown&) {
    if (hook.spec.replace && !others.empty()) {
      hook(others);
      plan_.relaxed_from = events_before;
    }
    if (reattaches && !others.empty()) {
      // How the others are put back is the library's affair. That they still run is not.
      relax();
      for (Node* other : others) other->after_failed_edit = true;
    }
    throw;
  }
  // If a relaxed call left it unplayed, it must not go off when the hook is attached again.
  if (hook.spec.throws_at(Point::attach))
    spent_.insert({Injection::Kind::hook_throws, id, Point::attach});
  history_.link(node);
  return &node;
}

void Reference::make_room(const Node& node, const std::vector<Node*>& others) {
  if (node.spec().replace) {
    for (Node* other : others) other->replaced = true;
    take_out(others, node.id, true);
  } else if (dialect(node.spec().second).append == Dialect::Append::reattaches) {
    for (Node* other : others) attachment(*other, Point::detach, true);
    for (Node* other : others) attachment(*other, Point::attach, true);
  }
}

std::vector<Node*> Reference::victims(ModuleId module, const Remove& remove) const {
  const bool by_name = dialect(remove.second).removal == Dialect::Removal::by_name;
  return history_.held(module, remove.second, by_name ? &remove.name : nullptr);
}

void Reference::remove(ModuleId top, const Remove& remove, OperationId id) {
  const bool all = dialect(remove.second).removal == Dialect::Removal::all;
  // With deferred detach, every hook is out before the first callback runs.
  const bool together = dialect(remove.second).detach == Dialect::Detach::deferred;
  const auto scope = tree_.scope(without_side(top), remove.recurse);
  std::optional<Pushed<Edit>> sweep;
  if (scope.size() > 1) {
    sweep.emplace(edits_, Edit{top, all ? std::nullopt : std::optional(remove.name), false,
                               remove.second, true});
  }
  std::vector<Node*> chosen;
  for (std::size_t done = 0; done < scope.size();) {
    const auto gather = [&] {
      const auto more = victims(scope[done++] | side_, remove);
      chosen.insert(chosen.end(), more.begin(), more.end());
    };
    chosen.clear();
    do {
      gather();
    } while (together && done < scope.size());
    try {
      take_out(chosen, id, all);
    } catch (const Thrown&) {
      while (done < scope.size()) gather();
      hook(chosen);
      throw;
    }
  }
}

void Reference::take_out(const std::vector<Node*>& nodes, OperationId id, bool whole_module) {
  for (Node* node : nodes) {
    note_overlap(*node);
    if (observe(*node, node->module,
                {.kind = ActionKind::remove, .cause = id, .throws = will_throw(*node, Point::detach)})) {
      return;
    }
    history_.unlink(*node);
    ++node->users;
  }
  for (Node* node : nodes) {
    if (--node->users == 0) detach(*node, whole_module);
  }
}

void Reference::detach(Node& node, bool whole_module) {
  if (observe(node, node.module, {.kind = ActionKind::detach, .cause = node.id})) return;
  attachment(node, Point::detach, whole_module);
}

/// A call lets go of its hooks newest first.
void Reference::release(const std::vector<Node*>& nodes) {
  const Temporarily<std::size_t> nested(nested_operations_, nested_operations_ + 1);
  std::for_each(nodes.rbegin(), nodes.rend(), [&](Node* node) {
    if (--node->users == 0 && !node->alive()) detach(*node, false);
  });
}

void Reference::hook(const std::vector<Node*>& nodes) {
  for (Node* node : nodes) {
    relax();
    node->after_failed_edit = true;
    node->users = 0;
    plan_.indeterminate.push_back({without_side(node->module), node->id, node->spec().second});
  }
}

void Reference::settle(const IndeterminateHook& hook, bool kept) {
  Node& node = *history_.find(hook.hook, side_);
  node.removed = kept ? never : std::min(node.removed, history_.tick());
}

void Reference::adopt(const Event& event) {
  Node* node = event.state.uses > 0 ? history_.find(event.hook, event.module) : nullptr;
  if (node) node->uses[event.state.context] = event.state.uses;
}

void Reference::list(ModuleId module, bool second) {
  const bool flat = dialect(second).order == Dialect::Order::flat;
  for (const Node* node : flat ? flat_order(module, second) : history_.held(module, second)) {
    if (node->module == module) emit({EventKind::listed, module, node->id});
  }
}

void Reference::reset(ModuleId top, bool recurse) {
  for (const ModuleId reached : tree_.scope(without_side(top), recurse)) {
    const auto chain = history_.chain(reached | side_);
    std::for_each(chain.rbegin(), chain.rend(), [&](Node* node) {
      if (!node->spec().state) return;
      node->uses.clear();
      if (dialect().reset == Dialect::Reset::clears) node->context.reset();
      emit({EventKind::reset, node->module, node->id});
    });
  }
}

void Reference::set_context(ModuleId top, const Context& context, OperationId id, ActionKind kind,
                            bool throws) {
  Time& first_context = history_.state_of(top).first_context;
  first_context = std::min(first_context, history_.tick());
  if (kind == ActionKind::context) observe_descent(without_side(top), id);
  for (const ModuleId reached : tree_.scope(without_side(top))) {
    for (Node* node : history_.chain(reached | side_)) {
      if (!node->spec().state) continue;
      const bool late =
          node->module != top && history_.state_of(node->module).first_hooked[0] > first_context;
      const bool overtaken = observer_.kinds[static_cast<std::size_t>(kind)] &&
                             node->module != top && is_overtaken(*node);
      const bool left_out = observe(
          *node, node->module,
          {.kind = kind, .cause = id, .throws = throws, .late = late, .overtaken = overtaken});
      if (left_out && kind == ActionKind::leave) continue;
      node->context = context.name ? std::optional(digest(*context.name)) : std::nullopt;
      node->left_scope = kind == ActionKind::leave;
    }
  }
}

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
  // An attach can add a hook, which is then made later than its own and is yet older.
  std::sort(alive.begin(), alive.end(), [](Node* a, Node* b) { return a->added < b->added; });
  for (Node* node : alive) history_.link(*node);
}

void Reference::collect(OperationId id) const {
  for (const Node& node : history_.nodes()) {
    if (is_retained(node)) observe(node, node.module, {.kind = ActionKind::collect, .cause = id});
  }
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

bool Reference::is_retained(const Node& node) const {
  return node.alive() || (node.added != never && !node.destroyed && history_.newest(node.module));
}

bool Reference::has_hooks() const {
  const auto& nodes = history_.nodes();
  return std::any_of(nodes.rbegin(), nodes.rend(), [](const Node& node) { return node.alive(); });
}

std::set<HookId> Reference::retained() const {
  std::set<HookId> hooks;
  for (const Node& node : history_.nodes()) {
    if (is_retained(node)) hooks.insert(node.id);
  }
  return hooks;
}

}  // namespace hookproof
