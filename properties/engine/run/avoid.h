// Changes a program so that it meets no trigger and goes over no limit.
#pragma once

#include <span>

#include "properties/engine/run/trigger.h"

namespace hookproof {

/// Takes out each operation that would meet a trigger or go over a limit, and keeps the rest. A
/// removal is tried again near the program's end, so that its hook does not stay for good. Excuses
/// cost no operation.
Program avoid(Program program, const Rules& rules, std::span<const Trigger> triggers);

/// Whether running the program meets any of the triggers, excuses included. Throws LimitError.
bool meets(const Program& program, const Rules& rules, std::span<const Trigger> triggers);

}  // namespace hookproof
