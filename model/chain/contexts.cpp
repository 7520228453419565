// Contexts, which choose the state that a stateful hook uses, and the scopes around a call.
#include <algorithm>

#include "model/chain/reference.h"

namespace hookproof {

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
      const bool overtaken = observer_.wants(kind) && node->module != top && is_overtaken(*node);
      const bool left_out = observe(
          *node, node->module,
          {.kind = kind, .cause = id, .throws = throws, .late = late, .overtaken = overtaken});
      if (left_out && kind == ActionKind::leave) continue;
      node->context = context.name ? std::optional(digest(*context.name)) : std::nullopt;
      node->left_scope = kind == ActionKind::leave;
    }
  }
}

bool Reference::call_in_scopes(const Operation& operation, OperationId id,
                               std::size_t scopes_entered) {
  const ModuleId module = operation.module | side_;
  if (scopes_entered == operation.nested.size()) {
    const Temporarily<OperationId> innermost(calling_, id);
    const Value output = call(module, call_input(id, operation.as<Call>()->kwargs));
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
    accepted = call_in_scopes(operation, id, scopes_entered + 1);
  } catch (const Thrown&) {
    leave(true);
    throw;
  }
  leave(false);
  return accepted;
}

}  // namespace hookproof
