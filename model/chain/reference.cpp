// Turns each operation into the methods that perform it, and collects the events of its step.
#include <utility>

#include "model/chain/reference.h"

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
  bool accepted = true;
  std::visit(
      Overloaded{
          [&](const Add&) { accepted = add(operation, id) != nullptr; },
          [&](const Remove& action) { remove(module, action, id); },
          [&](const Reset& action) { reset(module, action.recurse); },
          [&](const Context& action) {
            set_context(module, action, id, ActionKind::context, false);
          },
          [&](const Call&) { accepted = call_in_scopes(operation, id, 0); },
          [&](const List& action) { list(module, action.second); },
          [&](const Fail&) { failing_.insert(operation.module); },
          [](const Reload&) {},  // It has events only when something is wrong.
          [&](const Grad& action) { grad_ = action.on; },
          [&](const Clone& action) { clone(action, id); },
          [&](const Swap&) { side_ ^= has_spare_ ? side_bit : 0; },
          [&](const Drop&) { drop(); },
          [&](const Collect&) { collect(id); },
          [](const Statement&) { throw std::logic_error("the reference was given a statement"); },
      },
      operation.action);
  return accepted;
}

void Reference::list(ModuleId module, bool second) {
  for (const Node* node :
       is_flat(second) ? flat_order(module, second) : history_.held(module, second)) {
    if (node->module == module) emit({EventKind::listed, module, node->id});
  }
}

bool Reference::has_hooks() const {
  if (!history_.nodes().empty() && history_.nodes().back().alive()) return true;
  for (ModuleId module = 0; module < tree_.size(); ++module) {
    if (history_.newest(module) || history_.newest(module | side_bit)) return true;
  }
  return !history_.globals().empty();
}

void Reference::relax() {
  if (!plan_.relaxed_from) plan_.relaxed_from = step_.events.size();
}

void Reference::emit(const Event& event) {
  limits::check(step_.events.size() + 1, limits::events_per_operation, "events in one operation");
  limits::check(++events_so_far_, limits::events_per_program, "events in one program");
  if (step_.events.empty()) step_.events.reserve(16);
  step_.events.push_back(event);
}

}  // namespace hookproof
