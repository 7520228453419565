// The runner's half for a program that has an Oracle and a StatementSubject.
#pragma once

#include "properties/engine/adapter/statement_subject.h"
#include "properties/engine/run/runner.h"

namespace hookproof {

Verdict run_on_rig(const Program& program, StatementLibrary& rigs, const Rules& rules, Progress& progress,
                   const RunOptions& options);

}  // namespace hookproof
