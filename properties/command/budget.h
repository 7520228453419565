// What a search may spend beyond its budget in seconds. docs/command.md states the same limits.
#pragma once

#include <algorithm>
#include <optional>
#include <string>

#include "properties/engine/search/search.h"
#include "properties/engine/worker/process.h"

namespace hookproof {

/// How long a search may go on past its budget, to run what it has to.
inline constexpr double max_extra_seconds = 120;

/// Extra time after the budget ends, for finishing the current program and for shrinking.
class GracePeriod {
 public:
  explicit GracePeriod(double budget_seconds) : seconds_(length(budget_seconds)) {}
  static double length(double budget_seconds) { return std::clamp(budget_seconds, 3.0, 60.0); }

  /// The grace period starts at the first call in which `budget_is_over` is true.
  bool is_used_up(bool budget_is_over) {
    if (!budget_is_over) renew();
    if (budget_is_over && !watch_) watch_.emplace();
    return watch_ && watch_->seconds() > seconds_;
  }
  /// Restarts the grace period. This is needed after a hang, which takes long to detect.
  void renew() { watch_.reset(); }

 private:
  double seconds_;
  std::optional<Stopwatch> watch_;
};

/// What a search has to have run before it can pass.
struct RequiredCoverage {
  const Rules& rules;
  std::span<const Profile> profiles;
  /// The known bugs' triggers. A line that always meets one is not required, unless it adds a hook.
  std::span<const Trigger> triggers;
  /// Whether every kind of statement must run. False if their profiles get little of the search.
  bool every_line = true;
  /// Requires only the callbacks of a call. This suits the small alphabet of an exhaustive search.
  bool only_calls = false;

  /// Describes the required operations and callbacks that never ran, or returns an empty string.
  [[nodiscard]] std::string left_after(const SearchResult& result) const;
  /// Whether a search that is `seconds_over` past its budget should go on to reach this coverage.
  /// That helps a slow machine. Both the extra time and the number of programs are limited.
  [[nodiscard]] bool keep_going(const SearchResult& result, double seconds_over) const;
};

}  // namespace hookproof
