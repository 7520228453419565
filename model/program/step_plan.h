// What the runner must know of a step besides its events.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "model/program/program.h"

namespace hookproof {

/// A reaction or an exception. Each is played once at most in a program.
struct Injection {
  enum class Kind : std::uint8_t { reaction, hook_throws, module_throws };
  Kind kind = Kind::reaction;
  /// The nested operation, the hook or the module.
  std::uint32_t id = 0;
  Point point = Point::pre;
  auto operator<=>(const Injection&) const = default;
};

/// A hook that a failed operation may have kept or removed. Either is right, if it does so whole.
struct IndeterminateHook {
  ModuleId module = 0;
  HookId hook = 0;
  bool second = false;
};

struct StepPlan {
  /// Those that this step plays, each at its first chance.
  std::vector<Injection> injections;
  /// From this event on, the library promises nothing, not even the outcome.
  std::optional<std::size_t> relaxed_from;
  /// Reactions and exceptions left out, because nothing could be expected after them.
  std::size_t omitted = 0;
  /// The whole operation is left out, for the same reason.
  bool skipped = false;
  std::vector<IndeterminateHook> indeterminate;

  [[nodiscard]] bool unspecified() const { return relaxed_from || omitted > 0 || skipped; }
};

}  // namespace hookproof
