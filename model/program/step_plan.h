// What the reference decides about a probe-hook step, besides the events that it expects.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/program/program.h"

namespace hookproof {

/// A reaction that a probe must perform, or an exception that a probe or a module must throw. Each
/// happens at most once in a program.
struct Injection {
  enum class Kind : std::uint8_t { reaction, hook_throws, module_throws };
  Kind kind = Kind::reaction;
  /// The id of the nested operation, of the hook or of the module.
  std::uint32_t id = 0;
  Point point = Point::pre;
  auto operator<=>(const Injection&) const = default;
};

/// A hook that a failed operation may have kept or removed. Either is right, provided that the hook
/// afterwards behaves as the registry's listing says.
struct IndeterminateHook {
  ModuleId module = 0;
  HookId hook = 0;
  bool second = false;
};

struct StepPlan {
  /// Each of these happens in this step, at its first chance.
  std::vector<Injection> injections;
  /// From the event with this index on, the library promises nothing, not even the step's outcome.
  std::optional<std::size_t> relaxed_from;
  /// How many reactions and exceptions are left out, because their result would be undefined.
  std::size_t omitted = 0;
  /// The whole operation is left out, for the same reason.
  bool skipped = false;
  std::vector<IndeterminateHook> indeterminate;

  [[nodiscard]] bool unspecified() const { return relaxed_from || omitted > 0 || skipped; }
};

}  // namespace hookproof
