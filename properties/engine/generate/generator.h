// The RapidCheck generator behind generate(). RapidCheck is dormant upstream, so it stays out of
// the engine's other headers.
#pragma once

#include <rapidcheck/Gen.h>

#include "model/program/rules.h"

namespace hookproof {

/// It offers no shrinks: RapidCheck would accept any failure while shrinking. Use shrink().
rc::Gen<Program> programs(const Rules& rules, bool lifecycle);

}  // namespace hookproof
