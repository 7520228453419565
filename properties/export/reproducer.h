// A program of probe hooks, with what an exported script should expect of it. The script keeps a
// log of lines such as `pre root a`, and compares the log after an operation.
#pragma once

#include <array>
#include <map>
#include <set>
#include <vector>

#include "properties/export/export.h"

namespace hookproof {

/// What the script has to check besides which callbacks ran. It checks only what the failure needs.
enum class Detail : std::uint8_t { none, value, state, grad, tensor, leak, leftover, gradient };
inline constexpr auto detail_names = std::to_array<std::string_view>(
    {"none", "value", "state", "grad", "tensor", "leak", "leftover", "gradient"});

struct Check {
  /// Empty if the step is not checked.
  std::optional<std::vector<std::string>> expected;
  /// Set if something else is expected when the indeterminate hook is no longer listed.
  std::optional<std::vector<std::string>> if_removed;
};

struct Reproducer {
  /// The program up to the failure, without the exceptions that are never thrown.
  Program program;
  /// Operations that never take effect.
  std::set<OperationId> left_out;
  /// The outcome of each operation that is refused or ends in an exception.
  std::map<OperationId, Outcome> outcomes;
  /// One for each operation, and one more if the modules' destruction is checked.
  std::vector<Check> checks;
  Detail detail = Detail::none;
  /// The script uses plain layers, and its log has neither their forwards nor their names.
  bool is_bare = false;
  std::optional<HookId> indeterminate_hook;
  /// For Detail::leak. If this is empty, a module has leaked.
  std::optional<HookId> leaked_hook;
};

Reproducer make_reproducer(const ExportRequest& request, bool is_bare);
/// Whether a bare script would still show the failure.
bool can_be_bare(const ExportRequest& request);

}  // namespace hookproof
