// How a program failed, as a key that is equal for two failures which count as the same.
#pragma once

#include <string>

#include "model/program/failure.h"
#include "model/program/program.h"

namespace hookproof {

enum class Strictness : std::uint8_t {
  /// What stays the same while a program shrinks. That is the law, except on a network, where the
  /// law depends on what else is on. There it is the kind of wrong observation, or the exception's
  /// type and the function that raised it.
  cause,
  /// What a report says of the failure, whichever program showed it.
  symptom,
  /// What two versions of a library must agree in, on one program: the step, and the way in which
  /// it went wrong. Arithmetic may be reordered and an exception reworded, so those do not count.
  step,
};

std::string key_of(const Program& program, const Failure& failure, Strictness strictness);

/// Whether a failure is so much worse than an earlier one that it must not be taken for that. It is
/// if it is more severe, or if an error has grown a hundredfold, or has become NaN or anything
/// else.
bool is_worse(const Failure& now, const Failure& before);
/// The same for an earlier failure of which only the sentence is known.
bool has_grown(const Failure& now, const std::string& before);

}  // namespace hookproof
