// From a program that failed once to a finding that can be trusted.
#pragma once

#include <span>

#include "model/program.h"
#include "properties/engine/runner.h"
#include "properties/engine/worker.h"

namespace hookproof {

struct Finding {
  Program program;
  Failure failure;
  /// It failed once, but not again in a fresh process. The program is then not shrunk.
  bool flaky = false;
  /// Shrinking ran out of time, so the program may not be the smallest.
  bool cut_short = false;
  double cpu_seconds = 0;

  [[nodiscard]] Law law() const { return failure.violation.law; }
  [[nodiscard]] bool runs_away() const { return failure.runs_away(); }
};

/// The program without the operations after the one that failed.
Program up_to_failure(const Program& program, const Failure& failure);

/// Shrinks while the same law is broken, through programs that contain none of `avoided` and meet
/// no known bug.
Finding minimise(Worker& worker, const Finding& found, std::span<const Program> avoided = {});

/// Checks `shrunk` in a fresh process. If it only failed through what earlier programs left
/// behind, shrinks `found` again with a fresh process for each try, or marks it flaky.
Finding confirm(Worker& worker, const Finding& found, const Finding& shrunk);

}  // namespace hookproof
