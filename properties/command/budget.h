// What a search may spend beyond its budget in seconds. docs/command.md states the same limits.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>

#include "properties/engine/run/search_stats.h"
#include "properties/engine/run/trigger.h"
#include "properties/engine/worker/process.h"

namespace hookproof {

/// The time after the budget's end, for finishing the program in hand and for shrinking.
class GracePeriod {
 public:
  explicit GracePeriod(double budget_seconds) : seconds_(std::clamp(budget_seconds, 3.0, 60.0)) {}

  /// The time runs from the first call for which the budget is over.
  bool is_used_up(bool budget_is_over) {
    if (!budget_is_over) renew();
    if (budget_is_over && !watch_) watch_.emplace();
    return watch_ && watch_->seconds() > seconds_;
  }
  /// For a hang, which takes long to find.
  void renew() { watch_.reset(); }

 private:
  double seconds_;
  std::optional<Stopwatch> watch_;
};

/// What a search has to have run before it can pass.
struct RequiredCoverage {
  const Rules& rules;
  std::span<const Profile> profiles;
  /// Of the known bugs. A line that registers no hook is not due if every use of it meets one.
  std::span<const Trigger> triggers;
  /// False where a profile has only a small share of the search, and need only have run at all.
  bool every_line = true;
  /// An exhaustive search has a small alphabet, and owes only the callbacks of a call.
  bool only_calls = false;

  /// The operations and the kinds of callback that never ran, in words. Empty if there is none.
  [[nodiscard]] std::string left_after(const SearchStats& search_stats) const;
  /// Whether a search should go on for them, though its budget ended that long ago. A slow machine
  /// needs the time, and more programs than the bound would not help.
  [[nodiscard]] bool keep_going(const SearchStats& search_stats, double seconds_over) const;
};

}  // namespace hookproof
