// The RapidCheck generator behind generate(). RapidCheck is dormant upstream, so it stays out of
// the engine's other headers.
#pragma once

#include <rapidcheck/Gen.h>

#include "model/program/rules.h"
#include "model/text/format.h"

namespace hookproof {

/// It offers no shrinks by itself. Pass it to shrinking() for those.
rc::Gen<Program> programs(const Rules& rules, bool lifecycle);

/// RapidCheck prints a counterexample with this, as a file that `hookproof replay` accepts.
inline void showValue(const Program& program, std::ostream& out) {  // NOLINT: RapidCheck's name.
  out << '\n' << format(program);
}

}  // namespace hookproof
