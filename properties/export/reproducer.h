// A program with its expectations worked out, ready to be spelled in a library's own terms. The
// reproducer keeps a log of lines such as `pre root a`, and compares it after an operation.
#pragma once

#include <array>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "model/text/parse.h"
#include "properties/engine/run/runner.h"

namespace hookproof {

/// What the log has to show besides which callbacks ran. Only what the failure needs is shown.
enum class Detail : std::uint8_t { none, value, state, grad, tensor, leak, leftover, gradient };
inline constexpr auto detail_names = std::to_array<std::string_view>(
    {"none", "value", "state", "grad", "tensor", "leak", "leftover", "gradient"});

struct Check {
  /// Empty if the step is not checked.
  std::optional<std::vector<std::string>> expected;
  /// Set if something else is expected when the doubtful hook is no longer listed.
  std::optional<std::vector<std::string>> if_removed;
};

struct Reproducer {
  std::string heading;
  /// Up to the failure, without the exceptions that are never played.
  Program program;
  /// Operations that are never played.
  std::set<OperationId> left_out;
  /// Those that are not Outcome::done.
  std::map<OperationId, Outcome> outcomes;
  /// One for each operation, and one more if the modules' destruction is checked.
  std::vector<Check> checks;
  Detail detail = Detail::none;
  std::optional<HookId> indeterminate_hook;
  /// With Detail::leak. If empty, it is a module that leaked.
  std::optional<HookId> leaked_hook;

  [[nodiscard]] Outcome outcome_of(OperationId id) const;
};

/// With a failure only its step is checked, and otherwise every operation. `tested` names versions.
Reproducer make_reproducer(const Source& source, const Rules& rules,
                           const std::optional<Failure>& failure, const std::string& tested);

/// The same for a program that has an Oracle. The library's rig says what it sees.
struct LineReproducer {
  std::string heading;
  std::string device;
  /// The lines that have an effect, up to the one that is checked.
  Program program;
  /// The twin's lines, if it says what is expected of the kind of fact that is checked.
  std::vector<Operation> twin{};
  /// What is expected otherwise, or Outcome::done for a line that has only to go through.
  Step expected{};
  /// The kind of fact that is checked, or nothing for the outcome.
  std::string kind{};
  /// It is the program's end that is checked.
  bool closes = false;
};

/// With no failure, the last line that looks is checked.
LineReproducer make_line_reproducer(const Source& source, const Rules& rules,
                                    const std::optional<Failure>& failure,
                                    const std::string& tested, const std::string& device);

}  // namespace hookproof
