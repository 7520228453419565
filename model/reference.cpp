#include "model/reference.h"

#include <algorithm>
#include <utility>

#include "model/limits.h"

namespace hookproof {
namespace {

void check_limit(std::size_t amount, std::size_t limit, const char* what) {
  if (amount > limit) throw LimitError("over the limit of " + std::to_string(limit) + " " + what);
}

}  // namespace

Reference::Reference(const std::vector<Module>& modules, Dialect dialect)
    : tree_(modules), dialect_(dialect), newest_(modules.size()) {}

Step Reference::apply(const Operation& operation) {
  std::visit([&](const auto& action) { perform(operation.module, action); }, operation.action);
  ++now_;
  return std::exchange(step_, {});
}

Step Reference::destroy() {
  Step last;
  for (const Node& node : nodes_) {
    if (node.removed == never && dialect_.teardown == Teardown::detaches) {
      last.events.push_back({EventKind::detach, node.module, node.added});
    }
  }
  return last;
}

void Reference::perform(ModuleId module, const Add& add) {
  if (find(module, add.name)) {
    step_.outcome = Outcome::refused;
    return;
  }
  check_limit(chain_length(module) + 1, limits::nested_hooks, "hooks on one module");
  nodes_.push_back({module, add, outermost(module), now_});
  newest_[module] = &nodes_.back();
  emit({EventKind::attach, module, now_});
}

void Reference::perform(ModuleId module, const Remove& remove) {
  for (const ModuleId reached : tree_.scope(module, remove.recurse)) {
    if (Node* node = find(reached, remove.name)) {
      node->removed = now_;
      emit({EventKind::detach, reached, node->added});
    }
  }
}

void Reference::perform(ModuleId module, const Reset& reset) {
  for (const ModuleId reached : tree_.scope(module, reset.recurse)) {
    for (Node* node = outermost(reached); node; node = inward(node)) {
      if (!node->hook.shape.state) continue;
      node->uses.clear();
      if (dialect_.reset_context == ResetContext::clears) node->context.reset();
      emit({EventKind::reset, reached, node->added});
    }
  }
}

void Reference::perform(ModuleId module, const Context& context) {
  for (const ModuleId reached : tree_.scope(module)) {
    for (Node* node = outermost(reached); node; node = inward(node)) {
      if (node->hook.shape.state) node->context = context.name;
    }
  }
}

void Reference::perform(ModuleId module, const Call& /*call*/) {
  const Value output = run_from(outermost(module), module, call_input(now_), 0);
  emit({EventKind::output, module, no_hook, output});
}

void Reference::perform(ModuleId module, const List& /*list*/) {
  for (const Node* node = outermost(module); node; node = inward(node)) {
    emit({EventKind::listed, module, node->added});
  }
  std::reverse(step_.events.begin(), step_.events.end());
}

/// Runs `node`'s layer and everything inside it. Inside the last hook is the module's own forward.
Value Reference::run_from(Node* node, ModuleId module, Value value, std::size_t nesting) {
  if (!node) {
    emit({EventKind::forward, module, no_hook, value});
    value = transform(value, Site::forward, module);
    for (const ModuleId child : tree_.children(module)) {
      value = run_from(outermost(child), child, value, nesting);
    }
    return value;
  }
  check_limit(nesting + 1, limits::nested_hooks, "hooks nested in one call");
  const Shape& shape = node->hook.shape;
  if (shape.pre) value = run_callback(*node, EventKind::pre, Site::pre, value);
  if (shape.around == Around::none) {
    value = run_from(inward(node), module, value, nesting + 1);
  } else {
    const Value argument = value = run_callback(*node, EventKind::around, Site::around, value);
    for (int i = 0; i < shape.inward_calls(); ++i) {
      value = resume(value, run_from(inward(node), module, argument, nesting + 1), node->added);
    }
  }
  if (shape.post) value = run_callback(*node, EventKind::post, Site::post, value);
  return value;
}

Value Reference::run_callback(Node& node, EventKind kind, Site site, Value value) {
  StateSeen state;
  if (node.context) state = {digest(*node.context), ++node.uses[*node.context]};
  emit({kind, node.module, node.added, value, state});
  return transform(value, site, node.added);
}

void Reference::emit(const Event& event) {
  check_limit(step_.events.size() + 1, limits::events_per_operation, "events in one operation");
  check_limit(++events_so_far_, limits::events_per_program, "events in one program");
  step_.events.push_back(event);
}

Reference::Node* Reference::first_alive(Node* node) const {
  while (node && node->removed <= now_) node = node->older;
  return node;
}

Reference::Node* Reference::find(ModuleId module, const std::string& name) const {
  Node* node = outermost(module);
  while (node && node->hook.name != name) node = inward(node);
  return node;
}

Standing Reference::standing(HookId hook) const {
  const auto node = std::partition_point(nodes_.begin(), nodes_.end(),
                                         [&](const Node& other) { return other.added < hook; });
  if (node == nodes_.end() || node->added != hook) return Standing::never_added;
  return node->removed == never ? Standing::registered : Standing::removed;
}

std::vector<std::string> Reference::names(ModuleId module) const {
  std::vector<std::string> found;
  for (const Node* node = outermost(module); node; node = inward(node)) {
    found.push_back(node->hook.name);
  }
  std::reverse(found.begin(), found.end());
  return found;
}

std::size_t Reference::chain_length(ModuleId module) const {
  std::size_t length = 0;
  for (const Node* node = outermost(module); node; node = inward(node)) ++length;
  return length;
}

bool Reference::has_removed(ModuleId module, const std::string& name) const {
  return std::any_of(nodes_.begin(), nodes_.end(), [&](const Node& node) {
    return node.module == module && node.hook.name == name && node.removed != never;
  });
}

}  // namespace hookproof
