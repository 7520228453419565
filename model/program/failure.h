// A Failure is the first step of one run at which the subject differed from the model. Once its
// program has been shrunk and confirmed, the two together are a Finding.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "model/program/trace.h"

namespace hookproof {

/// docs/laws.md explains each law.
enum class Law : std::uint8_t {
  once,
  gone,
  order,
  balance,
  reach,
  atomic,
  restore,
  isolate,
  release,
  ready,
  grad,
  parity,
  effect,
  safe
};

inline constexpr std::array<std::string_view, 14> law_names{
    "once",    "gone",    "order", "balance", "reach",  "atomic", "restore",
    "isolate", "release", "ready", "grad",    "parity", "effect", "safe"};
constexpr std::string_view law_name(Law law) { return law_names[static_cast<std::size_t>(law)]; }

/// What went wrong, in enough detail for a report to put it into a sentence.
enum class Symptom : std::uint8_t {
  abnormal_end,
  exception_lost,
  wrongly_accepted,
  wrongly_refused,
  refused_hook_ran,
  removed_hook_ran,
  miscounted,
  misordered,
  wrong_side,
  wrong_module,
  wrong_state,
  wrong_value,
  wrong_grad_mode,
  leaked,
  drifted,
  /// Failure::phrase says what went wrong.
  worded,
};

/// How much a failure costs a user. The worst comes first.
enum class Severity : std::uint8_t {
  /// An output, a gradient, a weight or a file is wrong, and nothing says so.
  wrong,
  raises,
  /// The results are right, but something stays behind, such as a hook or memory.
  leftover
};
inline constexpr std::array<std::string_view, 3> severity_names{"wrong", "raises", "leftover"};

struct Failure {
  Law law = Law::safe;
  Symptom symptom = Symptom::abnormal_end;
  /// The event at fault on each side. If it occurs on one side only, both hold that event.
  Event expected_event{};
  Event actual_event{};
  /// For Symptom::miscounted: how often that event should have occurred, and how often it did.
  std::size_t expected_count = 0;
  std::size_t actual_count = 0;
  /// For Symptom::worded: the end of the report's sentence.
  std::string phrase{};

  /// The index of the operation, or one past the last for the destruction of the modules.
  std::size_t step = 0;
  Step expected{};
  Step actual{};

  /// Whether the subject had to be killed. Each run of such a program is slow.
  [[nodiscard]] bool is_hang_or_oom() const { return actual.outcome == Outcome::hang_or_oom; }

  [[nodiscard]] Severity severity() const;

  /// Returns the expected and the actual side of the first of the worst wrong observations, with
  /// null for a side that lacks it. A wrong value counts before a wrong outcome, and that before a
  /// missing observation. Both are null if the outcome is what is wrong, or if nothing is.
  [[nodiscard]] std::pair<const Observation*, const Observation*> wrong_observation() const;
  /// Returns that observation's kind, or an empty text.
  [[nodiscard]] std::string_view wrong_kind() const;
  /// Names that observation, as in `the output of step 2`.
  [[nodiscard]] std::string topic() const;
  /// Puts it or the wrong outcome into words, as in `the output of step 2 was 3 instead of 4`.
  [[nodiscard]] std::string describe_difference() const;
};

/// Returns the one of `others` that has the same kind and is about the same thing, or null.
const Observation* counterpart(const Observation& observation, const Observations& others);

}  // namespace hookproof
