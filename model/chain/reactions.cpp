// What happens inside a callback. It records its event and may throw. It may also perform nested
// operations, called reactions, which can edit the very chain that is running.
#include <algorithm>
#include <ranges>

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

void Reference::react(const Node& node, Point point) {
  if (plan_.relaxed_from) return;
  throw_if_due(node, point);
  for (std::size_t i = 0; i < node.reactions.size() && !plan_.relaxed_from; ++i) {
    const Operation& operation = node.reactions[i].operation;
    const Injection injection{Injection::Kind::reaction, nested_id(node.id, i), point};
    if (node.reactions[i].point != point || !spent_.insert(injection).second) continue;
    if (std::ranges::any_of(edits_, [&](const Edit& e) { return is_undefined(operation, e); })) {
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

bool Reference::is_being_attached(const Add& hook, ModuleId module) const {
  return std::ranges::any_of(edits_, [&](const Edit& edit) {
    return edit.attaching && edit.module == module && edit.second == hook.spec.second &&
           edit.name == hook.name;
  });
}

bool Reference::is_undefined(const Operation& operation, const Edit& edit) const {
  if (edit.name && rules_.of(edit.second).features.has(Feature::exact_names)) return false;
  const auto in_scope = [&](const Nested& scope) { return is_undefined(scope.operation, edit); };
  if (operation.as<Call>() && std::ranges::any_of(operation.nested, in_scope)) return true;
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

bool Reference::begin_edit(const Node& node, ActionKind kind, OperationId id) {
  const std::size_t calls =
      node.spec().global ? nested_modules_ : history_.state_of(node.module).calls_running;
  if (calls > 0 && dialect().edits == Dialect::Edits::unspecified) relax();
  const bool throws = will_throw(node, kind == ActionKind::add ? Point::attach : Point::detach);
  return !observe(node, node.module, {.kind = kind, .cause = id, .throws = throws});
}

Reference::Frame Reference::begin_call(ModuleId module) {
  limits::check(nested_modules_, limits::nested_modules, "modules running at once");
  if (observer_.wants(ActionKind::call)) {
    for (const Node* node : history_.chain(module)) {
      observe(*node, module, {.kind = ActionKind::call, .cause = calling_});
    }
  }
  Frame frame{module, history_.now()};
  if (is_flat(false)) frame.flat[0] = flat_order(module, false);
  if (rules_.second && is_flat(true)) frame.flat[1] = flat_order(module, true);
  if (dialect().detach == Dialect::Detach::deferred) frame.kept_attached = history_.chain(module);
  for (Node* node : frame.kept_attached) ++node->users;
  return frame;
}

void Reference::end_call(const Frame& frame) {
  const Temporarily<std::size_t> nested(nested_operations_, nested_operations_ + 1);
  for (Node* node : std::views::reverse(frame.kept_attached)) {
    if (--node->users == 0 && !node->alive()) detach(*node, false);
  }
}

}  // namespace hookproof
