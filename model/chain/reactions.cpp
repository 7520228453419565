// What happens inside one of the reference's callbacks: its event, its exception, its reactions.
#include <algorithm>

#include "model/program/limits.h"
#include "model/chain/reference.h"

namespace hookproof {
namespace {

ActionKind kind_at(Point point) {
  if (point == Point::pre) return ActionKind::pre;
  if (point == Point::around) return ActionKind::around;
  return point == Point::post ? ActionKind::post : ActionKind::unwind;
}

}  // namespace

Value Reference::callback(Node& node, ModuleId module, Point point, Value value) {
  const bool inward = point == Point::pre || point == Point::around;
  const bool has_value = inward || point == Point::post;
  const bool sees_keyword = node.spec().sees_keyword();
  if (has_value || point == Point::unwind) {
    const bool left_out =
        observe(node, module, {.kind = kind_at(point), .cause = node.id, .removed = !node.alive()});
    if (left_out && !has_value) return value;
  }
  StateSeen state;
  if (has_value && node.context && !plan_.relaxed_from) {
    state = {*node.context, ++node.uses[*node.context]};
  }
  emit({event_at(point), module, node.id, sees_keyword ? value : positional_of(value), state});
  if (node.spec().throws != 0 || !node.reactions.empty()) {
    const Pushed<Running> running(running_, {module, point, &node});
    react(node, point);
  }
  if (!inward) return transform(value, Site::post, node.id);
  return pass_inward(value, point == Point::pre ? Site::pre : Site::around, node.id, sees_keyword);
}

void Reference::attachment(Node& node, Point point, bool whole_module) {
  const bool second = node.spec().second;
  if (!rules_.of(second).features.has(Feature::attach)) return;
  const auto name = whole_module ? std::nullopt : std::optional(node.hook.name);
  const Pushed<Edit> edit(edits_, {node.module, name, point == Point::attach, second});
  callback(node, node.module, point);
}

bool Reference::will_throw(const Node& node, Point point) const {
  return node.spec().throws_at(point) && !plan_.relaxed_from &&
         !spent_.contains({Injection::Kind::hook_throws, node.id, point}) &&
         (point != Point::detach || nested_operations_ == 0);
}

void Reference::react(const Node& node, Point point) {
  if (plan_.relaxed_from) return;
  const Injection exception{Injection::Kind::hook_throws, node.id, point};
  const bool throws = will_throw(node, point);
  if (node.spec().throws_at(point) && spent_.insert(exception).second) {
    if (throws) {
      plan_.injections.push_back(exception);
      throw Thrown{};
    }
    // A failed detach leaves a doubt, and that can be settled only between operations.
    ++plan_.omitted;
  }
  for (std::size_t i = 0; i < node.reactions.size() && !plan_.relaxed_from; ++i) {
    const Operation& operation = node.reactions[i].operation;
    const Injection injection{Injection::Kind::reaction, nested_id(node.id, i), point};
    if (node.reactions[i].point != point || !spent_.insert(injection).second) continue;
    if (std::any_of(edits_.begin(), edits_.end(),
                    [&](const Edit& edit) { return is_undefined(operation, edit); })) {
      ++plan_.omitted;
      continue;
    }
    plan_.injections.push_back(injection);
    const Temporarily<std::size_t> nested(nested_operations_, nested_operations_ + 1);
    try {
      if (!perform(operation, injection.id))
        emit({EventKind::refused, operation.module | side_, no_hook, injection.id});
    } catch (const Thrown&) {
      emit({EventKind::caught, operation.module | side_, no_hook, injection.id});
    }
  }
}

/// Whether the operation would look at the very hooks that are half attached or half detached.
bool Reference::is_undefined(const Operation& operation, const Edit& edit) const {
  if (edit.name && rules_.of(edit.second).features.has(Feature::exact_names)) return false;
  const auto in_scope = [&](const Nested& scope) { return is_undefined(scope.operation, edit); };
  if (operation.as<Call>() &&
      std::any_of(operation.nested.begin(), operation.nested.end(), in_scope)) {
    return true;
  }
  const ModuleId edited = without_side(edit.module);
  if (edit.sweeps) {
    return operation.as<Add>() && tree_.contains(edited, operation.module) &&
           (!edit.name || *operation.hook_name() == *edit.name);
  }
  if (operation.module != edited &&
      !(operation.recursive() && tree_.contains(operation.module, edited))) {
    return false;
  }
  if (!edit.name) return true;
  if (operation.as<Call>()) return false;
  const Dialect& theirs = dialect(operation.second());
  const Add* add = operation.as<Add>();
  const bool takes_all = add ? add->spec.replace || theirs.append == Dialect::Append::reattaches
                             : theirs.removal == Dialect::Removal::all;
  return takes_all || !operation.hook_name() || *operation.hook_name() == *edit.name;
}

void Reference::note_overlap(const Node& node) {
  const std::size_t calls =
      node.spec().global ? nested_modules_ : history_.state_of(node.module).calls_running;
  if (calls > 0 && dialect().edits == Dialect::Edits::unspecified) relax();
}

void Reference::relax() {
  if (!plan_.relaxed_from) plan_.relaxed_from = step_.events.size();
}

bool Reference::observe(const Node& node, ModuleId module, HookAction action) const {
  if (!observer_.kinds[static_cast<std::size_t>(action.kind)]) return false;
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
  if (!observer_.kinds[static_cast<std::size_t>(ActionKind::descend)]) return;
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

void Reference::emit(const Event& event) {
  check_limit(step_.events.size() + 1, limits::events_per_operation, "events in one operation");
  check_limit(++events_so_far_, limits::events_per_program, "events in one program");
  if (step_.events.empty()) step_.events.reserve(16);
  step_.events.push_back(event);
}

void Reference::check_limit(std::size_t amount, std::size_t limit, const char* what) {
  if (amount > limit) throw LimitError("over the limit of " + std::to_string(limit) + " " + what);
}

}  // namespace hookproof
