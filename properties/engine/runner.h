// The one runner: steps a program through the reference and a fresh subject, side by side, and
// stops at the first difference.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>

#include "model/laws.h"
#include "model/program.h"
#include "model/trace.h"
#include "properties/engine/coverage.h"
#include "properties/engine/subject.h"

namespace hookproof {

struct Failure {
  /// The index of the operation, or one past the last for the modules' destruction.
  std::size_t step = 0;
  Violation violation;
  Step expected;
  Step actual;
};

struct Verdict {
  Coverage coverage;
  std::optional<Failure> failure;
};

/// Lets another process see how far a run has come.
struct Progress {
  /// Steps begun. Zero while the modules are being built.
  std::atomic<std::size_t> steps = 0;
  /// Rises with each step and event.
  std::atomic<std::size_t> pulse = 0;
};

/// Runs in this process. Throws LimitError, and whatever Library::build throws.
Verdict run(const Program& program, Library& library, Progress& progress);

}  // namespace hookproof
