// A program is plain data: a module graph and a list of operations. Every operation is allowed in
// every state, so every subsequence of a program is a program too.
#pragma once

#include "model/program/operation.h"

namespace hookproof {

/// An operation's index in its program. The id of a nested operation also holds the way down to it.
using OperationId = std::uint32_t;
/// The id of the `add` that made the hook, which tells apart hooks that share a name.
using HookId = OperationId;

enum class ModuleKind : std::uint8_t { linear, sequential, conv2d, layernorm, attention };
inline constexpr std::array<std::string_view, 5> module_kind_names{"linear", "sequential", "conv2d",
                                                                   "layernorm", "attention"};
constexpr std::string_view kind_name(ModuleKind kind) {
  return module_kind_names.at(static_cast<std::size_t>(kind));
}

/// One `module`, `share` or `tie` line.
struct Module {
  std::string name;                ///< The last part of the path.
  std::optional<ModuleId> parent;  ///< A sequential that was declared earlier. Empty for a root.
  ModuleKind kind = ModuleKind::linear;
  /// For a `share`: the earlier module that also stands in this place. No operation names a share.
  std::optional<ModuleId> shares{};
  /// For a `tie`: `parent`, which may be of any kind, also holds the weight of the leaf `shares`.
  bool tie = false;
  bool operator==(const Module&) const = default;
};

struct Program {
  std::vector<Module> modules;
  std::vector<Operation> operations;
  /// Programs that run first in the same process, for a failure that needs what they leave behind.
  /// They have no earlier programs of their own, and their results are not checked.
  std::vector<Program> earlier{};
  /// The name on its `network` line, if it is for one of a subject's several networks.
  std::string network{};
  bool operator==(const Program&) const = default;

  /// Returns the family of the first operation.
  [[nodiscard]] Family family() const;
  /// Returns null if no operation has that id.
  [[nodiscard]] const Operation* find(OperationId id) const;
  Operation* find(OperationId id);
  /// Takes out an operation, nested or not, together with what is nested in it.
  void erase(OperationId id);
};

/// Returns the reason if the operation cannot stand in the program.
std::optional<std::string> validate(const Operation& operation, const Program& program);

/// Returns the id of the operation that is nested in `parent` at `index`.
OperationId nested_id(OperationId parent, std::size_t index);
/// Returns the index of the outermost operation on whose line the operation stands.
std::size_t top_index(OperationId id);

/// Calls `visit(operation, id)` for an operation and then for each one nested in it.
template <class Op, class Visit>
void for_each_nested(Op& operation, OperationId id, const Visit& visit) {
  visit(operation, id);
  for (std::size_t i = 0; i < operation.nested.size(); ++i) {
    for_each_nested(operation.nested[i].operation, nested_id(id, i), visit);
  }
}
template <class MaybeConstProgram, class Visit>
void for_each_operation(MaybeConstProgram& program, const Visit& visit) {
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    for_each_nested(program.operations[i], static_cast<OperationId>(i), visit);
  }
}

}  // namespace hookproof
