// From a program that failed once to a finding that can be trusted.
#pragma once

#include <span>

#include "model/program/program.h"
#include "properties/engine/run/runner.h"
#include "properties/engine/worker/worker.h"

namespace hookproof {

struct Finding {
  Program program;
  Failure failure;
  /// It failed once, but not again in a fresh process. The program is then not shrunk.
  bool flaky = false;
  /// Shrinking was stopped, so the program may not be the smallest.
  bool cut_short = false;
  double cpu_seconds = 0;

  [[nodiscard]] Law law() const { return failure.violation.law; }
  [[nodiscard]] bool is_hang_or_oom() const { return failure.is_hang_or_oom(); }
};

/// The program without the operations after the one that failed.
Program up_to_failure(const Program& program, const Failure& failure);

/// Shrinks while the same law is broken, through programs that contain none of `avoided` and meet
/// no known bug. If the worker is told to stop, it gives the smallest so far.
Finding shrink_finding(Worker& worker, const Finding& found, std::span<const Program> avoided = {});

/// Checks `shrunk` in a fresh process. If it passes there, the result is the first of these that
/// fails: `found` alone, or `found` after some of the programs in `history`, either one shrunk with
/// a fresh process for each try. Otherwise it is `found`, marked as flaky. `history` is the
/// worker's from when `found` failed.
Finding confirm(Worker& worker, const Finding& found, const Finding& shrunk,
                const ProgramLog& history = {});

/// A fault that shows on half of the runs passes 32 with a chance of 1 in 4 billion. Programs that
/// are too slow for that get 2.
std::size_t runs_to_believe_a_pass(const Program& program);

struct Recurrence {
  /// Empty if no run failed.
  std::optional<Failure> failure;
  /// It did not fail in the first run.
  bool is_intermittent = false;
};
/// Runs a program that has failed before until it fails again, in a way that `is_wanted` if that is
/// given: first in a fresh process, and then often enough to show an intermittent fault. It uses no
/// trigger and no excuse.
Recurrence recur(Worker& worker, const Program& program, Worker::Wait wait,
                 const std::function<bool(const Failure&)>& is_wanted = {});

}  // namespace hookproof
