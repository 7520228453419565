// Turns a program that failed once into a shrunk and confirmed finding.
#pragma once

#include <span>
#include <vector>

#include "model/program/program.h"
#include "properties/engine/run/runner.h"
#include "properties/engine/search/key.h"
#include "properties/engine/worker/worker.h"

namespace hookproof {

struct Finding {
  Program program;
  Failure failure;
  /// The program failed once, but not again in a fresh process. It is then not shrunk.
  bool flaky = false;
  /// Shrinking was stopped, so the program may not be the smallest.
  bool cut_short = false;
  /// The search's CPU time when it had shrunk this, and when it first met the failure.
  double cpu_seconds = 0;
  std::optional<double> cpu_seconds_to_meet{};

  [[nodiscard]] Law law() const { return failure.law; }
  [[nodiscard]] bool is_hang_or_oom() const { return failure.is_hang_or_oom(); }
  [[nodiscard]] bool fails_like(const Finding& other, Strictness strictness) const {
    return key_of(program, failure, strictness) == key_of(other.program, other.failure, strictness);
  }
};

/// Returns the program without the operations after the one that failed. A toggle anywhere in a
/// program decides how its ranks work, so a later line stays if the ranks depend on it.
Program up_to_failure(const Program& program, const Failure& failure, const Rules& rules);

/// A further condition on a program that has failed.
using IsWanted = std::function<bool(const Program&, const Failure&)>;

/// Shrinks the finding through programs that fail for the same cause, contain none of `avoided` and
/// meet no known bug. If the worker is told to stop, it returns the smallest program so far.
Finding shrink_finding(Worker& worker, const Finding& found, std::span<const Program> avoided = {},
                       const IsWanted& is_wanted = {});

/// Returns `shrunk` if it also fails in a fresh process. Otherwise the failure depended on earlier
/// programs. It then tries `found` alone, and `found` after some of the programs in `history`, and
/// shrinks whichever fails, with a fresh process for each try. If neither fails, it returns `found`
/// marked as flaky. `history` must be the worker's from the time when `found` failed.
Finding confirm(Worker& worker, const Finding& found, const Finding& shrunk,
                const ProgramLog& history = {});

/// Returns the number in the family's row, or 2 for a run of several programs, which is slow.
std::size_t runs_to_believe_a_pass(const Program& program);

struct Recurrence {
  /// Empty if no run failed.
  std::optional<Failure> failure;
  /// The program did not fail in the first run.
  bool is_intermittent = false;
};
/// Runs a program that has failed before until it fails again, in a way that `is_wanted` accepts if
/// that is given. The first run is in a fresh process, and enough runs follow to show an
/// intermittent fault. It uses no triggers and no excuses.
Recurrence recur(Worker& worker, const Program& program, Worker::Wait wait,
                 const std::function<bool(const Failure&)>& is_wanted = {});

/// Whether two findings on a network make the same edits, and so show one cause through different
/// calls, or through a call and an inspection.
bool show_the_same_edits(const Finding& one, const Finding& other);

/// One mistake in a library can give many findings. None is dropped, since two that look alike may
/// yet have two causes, but those that seem to have one cause form a group. Each group begins with
/// the smallest of its worst findings, and the worst groups come first. docs/searching.md has more.
std::vector<std::vector<Finding>> group_findings(std::vector<Finding> findings, const Rules& rules);

}  // namespace hookproof
