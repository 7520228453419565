// The runner's half for a program that has an Oracle and a Rig.
#pragma once

#include "properties/engine/rig.h"
#include "properties/engine/runner.h"

namespace hookproof {

Verdict run_on_rig(const Program& program, Rigs& rigs, const Rules& rules, Progress& progress,
                   const RunOptions& options);

}  // namespace hookproof
