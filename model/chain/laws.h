// Any difference from the reference is a failure. This decides which law the difference breaks.
#pragma once

#include <optional>

#include "model/chain/reference.h"
#include "model/program/failure.h"

namespace hookproof {

/// Returns nothing if the steps are equal. Otherwise the failure has its law, symptom and events,
/// and the caller fills in the steps. `reference` must just have applied `operation`, which is null
/// for the last step.
std::optional<Failure> judge(const Reference& reference, const Operation* operation,
                             const Step& expected, const Step& actual);

}  // namespace hookproof
