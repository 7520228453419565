// Lets RapidCheck shrink a program with the engine's own candidates.
#pragma once

#include <rapidcheck/Gen.h>

#include "model/program/program.h"

namespace hookproof {

/// Returns a generator of the same programs, whose shrinks are those of Candidates. RapidCheck
/// accepts any failure while it shrinks, so it may end at another failure than the first.
rc::Gen<Program> shrinking(rc::Gen<Program> programs);

}  // namespace hookproof
