// Single changes to a program, for the shrinker.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "model/program/network.h"
#include "model/program/program.h"

namespace hookproof {

/// Whether the program's text would parse to the same program. A change to flags or modules may
/// spoil that.
bool is_well_formed(const Program& program);

/// Returns the ids of all operations, each before those that are nested in it.
std::vector<OperationId> ids_in(const Program& program);

Program without_operations(const Program& program, std::size_t first, std::size_t count);

/// Drops the modules marked in `dropped`, whose children go to the nearest ancestor that is left.
/// Their operations go to `heir`, or are dropped too if there is none.
Program without_modules(const Program& program, const std::vector<bool>& dropped,
                        std::optional<ModuleId> heir);

/// Renames the modules to root, root.x, root.y and so on.
Program with_plain_module_names(Program program);

/// Renames the tensors and hooks in statements to x, y, z and a, b, c, in order of first use.
Program with_plain_operands(Program program);
/// Returns one program for each way to make two of those names one.
std::vector<Program> with_operands_merged(Program program);

/// Returns the programs in which one call, module or choice is one that the network declared
/// earlier. A call or a module is replaced in all lines, and also in each line alone. It also
/// offers `enable` for `cycle`, and `run` for `repeat` and `train`.
std::vector<Program> with_earlier_constants(const Program& program, const NetworkInfo& network);

/// Moves a nested operation to a line of its own, at `position`.
Program hoisted(Program program, OperationId id, std::size_t position);

/// Returns versions of the operation that have one flag fewer or a simpler one, simplest first.
std::vector<Operation> simpler_operations(const Operation& operation);

/// Other ways to say what a small program says. The shrinker prefers each to the original, so that
/// programs with one cause end up alike.
/// The results need not be well formed.
std::vector<Program> canonical_forms(const Program& program);

}  // namespace hookproof
