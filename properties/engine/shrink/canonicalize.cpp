#include <algorithm>
#include <utility>

#include "properties/engine/shrink/rewrite.h"

namespace hookproof {
namespace {

using Programs = std::vector<Program>;

/// Gives two hooks that share a name different names. The removals may then name either hook.
void split_names(const Program& program, Programs& offers) {
  const auto ids = ids_in(program);
  for (const OperationId id : ids) {
    const Operation& add = *program.find(id);
    const auto is_namesake = [&](OperationId other) {
      const Operation& operation = *program.find(other);
      return other != id && operation.as<Add>() && *operation.hook_name() == *add.hook_name();
    };
    if (!add.as<Add>() || std::ranges::none_of(ids, is_namesake)) continue;
    Program split = program;
    const std::string name = *add.hook_name() + "'";
    *split.find(id)->hook_name() = name;
    offers.push_back(split);
    for_each_operation(split, [&](Operation& operation, OperationId) {
      if (operation.as<Remove>() && *operation.hook_name() == *add.hook_name()) {
        *operation.hook_name() = name;
      }
    });
    offers.push_back(std::move(split));
  }
}

/// Where a removal takes every hook whatever it names, it may as well name one of them.
void name_a_hook(const Program& program, Programs& offers) {
  std::vector<const Operation*> adds;
  for_each_operation(program, [&](const Operation& operation, OperationId id) {
    if (operation.as<Add>()) adds.push_back(&operation);
    const auto aimed_at = [&](const Operation* add) {
      return *add->hook_name() == *operation.hook_name();
    };
    if (!operation.as<Remove>() || std::ranges::any_of(adds, aimed_at)) return;
    for (const Operation* add : adds) {
      if (add->second() != operation.second()) continue;
      *offers.emplace_back(program).find(id)->hook_name() = *add->hook_name();
    }
  });
}

/// A hook that runs early because of a flag can also run early by being added early.
void reorder_instead_of_flags(const Program& program, Programs& offers) {
  for (std::size_t i = 1; i < program.operations.size(); ++i) {
    const Add* add = program.operations[i].as<Add>();
    if (!add || !(add->spec.prepend || add->spec.global)) continue;
    Program moved = program;
    HookSpec& spec = moved.operations[i].as<Add>()->spec;
    spec.prepend = spec.global = false;
    for (std::size_t j = i; j > 0; --j) {
      std::swap(moved.operations[j], moved.operations[j - 1]);
      offers.push_back(moved);
    }
  }
}

/// What happens among post callbacks may happen among pre callbacks too.
void use_pre_throughout(Program program, Programs& offers) {
  for_each_operation(program, [](Operation& operation, OperationId) {
    Add* add = operation.as<Add>();
    if (!add || !std::exchange(add->spec.post, false)) return;
    add->spec.pre = true;
    if (add->spec.throws_at(Point::post)) add->spec.set_throw(Point::pre);
    add->spec.set_throw(Point::post, false);
    for (Nested& nested : operation.nested) {
      if (nested.point == Point::post) nested.point = Point::pre;
    }
  });
  offers.push_back(std::move(program));
}

/// An operation that only supplies an exception can leave that to a hook that is there anyway.
void merge_exceptions(const Program& program, Programs& offers) {
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    const Add* source = program.operations[i].as<Add>();
    if (!program.operations[i].as<Fail>() && !(source && source->spec.throws != 0)) continue;
    const Program shorter = without_operations(program, i, 1);
    for (const OperationId id : ids_in(shorter)) {
      if (!shorter.find(id)->as<Add>()) continue;
      offers.emplace_back(shorter).find(id)->as<Add>()->spec.set_throw(Point::pre);
    }
  }
}

/// A nested call may be there only to set off another nested operation, which can take its place.
void shortcut_reactions(const Program& program, Programs& offers) {
  const auto ids = ids_in(program);
  for (const OperationId call : ids) {
    if (call == top_index(call) || !program.find(call)->as<Call>()) continue;
    for (const OperationId other : ids) {
      if (other == top_index(other) || top_index(other) == top_index(call)) continue;
      *offers.emplace_back(program).find(call) = *program.find(other);
      offers.back().erase(other);
    }
  }
}

/// Damage that several operations would show is best shown by a listing, and then by a call.
void look_plainly(const Program& program, Programs& offers) {
  if (program.operations.empty()) return;
  const Operation& last = program.operations.back();
  if (last.as<List>() || !last.names_module()) return;
  for (const Action& action : {Action(List{}), Action(List{true}), Action(Call{})}) {
    offers.emplace_back(program).operations.back() = {last.module, action};
  }
}

}  // namespace

std::vector<Program> canonical_forms(const Program& program) {
  Programs offers;
  if (program.family() != Family::hooks) return offers;
  split_names(program, offers);
  name_a_hook(program, offers);
  reorder_instead_of_flags(program, offers);
  use_pre_throughout(program, offers);
  merge_exceptions(program, offers);
  shortcut_reactions(program, offers);
  look_plainly(program, offers);
  return offers;
}

}  // namespace hookproof
