// A condition on the reference's moments, or on an oracle's plans, that says where a known bug
// begins. docs/known-bugs.md has the language.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "model/moment.h"
#include "model/rules.h"

namespace hookproof {

struct Trigger {
  Verb verb = Verb::add;
  /// All must hold.
  std::vector<std::function<bool(const Moment&)>> conditions{};
  /// Which known bug it belongs to.
  std::size_t bug = 0;
  /// If set, it is on the plan for a statement of that form, and not on a moment.
  std::optional<std::size_t> form{};
  /// Each tag, and whether the plan must have it.
  std::vector<std::pair<std::string, bool>> tags{};

  [[nodiscard]] bool matches(const Moment& moment) const;
};

/// From `remove next:around`. Throws std::invalid_argument.
Trigger parse_trigger(std::string_view text);

/// The first that a line with these tags meets, or null.
const Trigger* first_met(std::span<const Trigger> triggers, const Operation& line,
                         const Vocabulary& tags);

/// `triggers` must outlive the result.
Observer watch(std::span<const Trigger> triggers,
               std::function<void(const Trigger&, const Moment&)> on_match);

/// Takes out each operation that would meet a trigger or go over a limit, and keeps the rest.
Program steer_around(Program program, const Rules& rules, std::span<const Trigger> triggers);

}  // namespace hookproof
