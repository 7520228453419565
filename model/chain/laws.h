// Any difference from the reference is a failure. This file decides which law it breaks.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <string_view>

#include "model/chain/reference.h"
#include "model/program/trace.h"

namespace hookproof {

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
  safe
};

inline constexpr std::array<std::string_view, 13> law_names{
    "once",    "gone",    "order", "balance", "reach",  "atomic", "restore",
    "isolate", "release", "ready", "grad",    "parity", "safe"};
constexpr std::string_view law_name(Law law) { return law_names[static_cast<std::size_t>(law)]; }

/// What was seen, in enough detail to put it into a sentence.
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
  /// An Oracle has worded it.
  worded,
};

struct Violation {
  Law law = Law::safe;
  Symptom symptom = Symptom::abnormal_end;
  /// The event at fault on each side. When it occurs on one side only, both hold that one.
  Event expected{};
  Event actual{};
  /// For Symptom::miscounted.
  std::size_t expected_count = 0;
  std::size_t actual_count = 0;
};

/// Empty exactly when the steps are equal. `reference` has just applied `operation`, which is null
/// for the last step.
std::optional<Violation> judge(const Reference& reference, const Operation* operation,
                               const Step& expected, const Step& actual);

}  // namespace hookproof
