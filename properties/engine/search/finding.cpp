#include "properties/engine/search/finding.h"

#include <algorithm>
#include <utility>

#include "model/program/limits.h"
#include "model/text/format.h"
#include "properties/engine/generate/profile.h"
#include "properties/engine/shrink/pattern.h"
#include "properties/engine/shrink/rewrite.h"
#include "properties/engine/shrink/shrink.h"

namespace hookproof {
namespace {

/// Each smaller program that still hangs costs a timeout.
constexpr double seconds_to_shrink_a_hang = 10;
/// Each try on a large network may take seconds.
constexpr double seconds_to_shrink_on_a_network = 60;
/// Each try at a run of programs costs a process, and perhaps thousands of programs.
constexpr std::size_t max_tries_at_a_run = 1500;

using Options = Worker::Options;

/// Tries other programs in place of a finding's, and keeps the latest that fails in the same way.
class Trials {
 public:
  Trials(Worker& worker, const Finding& found, Options options, IsWanted is_wanted = {})
      : worker_(worker),
        best_(found),
        cause_(key_of(found.program, found.failure, Strictness::cause)),
        options_(options),
        is_wanted_(std::move(is_wanted)) {}

  /// Once the time is up, it runs nothing more.
  bool fails(const Program& program) {
    const double seconds = watch_.seconds();
    best_.cut_short =
        best_.cut_short || worker_.urgency() != Urgency::none ||
        (best_.is_hang_or_oom() && seconds > seconds_to_shrink_a_hang) ||
        (best_.program.family() == Family::network && seconds > seconds_to_shrink_on_a_network);
    return !best_.cut_short && check(program);
  }

  bool check(const Program& program) {
    // A file cannot hold a program with no operations.
    if (program.operations.empty() || !supports(worker_.rules(), program)) return false;
    if (!options_.fresh && worker_.has_passed(program)) return false;
    try {
      const Verdict verdict = worker_.run(program, options_);
      if (!verdict.failure || verdict.known ||
          key_of(program, *verdict.failure, Strictness::cause) != cause_)
        return false;
      if (is_wanted_ && !is_wanted_(program, *verdict.failure)) return false;
      best_.program = program;
      best_.failure = *verdict.failure;
      return true;
    } catch (const LimitError&) {
      return false;  // Dropping a removal or a skip can make a program too large to run.
    } catch (const Stopped&) {
      best_.cut_short = true;
    }
    return false;
  }

  /// Shrinks the earlier programs, and then the last one.
  void shrink_all(std::span<const Program> avoided = {}) {
    until_cut_short([&] { shrink_earlier(); });
    best_.program = up_to_failure(best_.program, best_.failure, worker_.rules());
    until_cut_short([&] { shrink_last(avoided); });
  }

  [[nodiscard]] const Finding& best() const { return best_; }

 private:
  /// Drops as many of the earlier programs as it can, and shrinks the rest.
  void shrink_earlier() {
    for (Runs runs; runs.next(best_.program.earlier.size());) {
      Program candidate = best_.program;
      const auto begin = candidate.earlier.begin();
      candidate.earlier.erase(begin + static_cast<std::ptrdiff_t>(runs.first),
                              begin + static_cast<std::ptrdiff_t>(runs.end));
      fails_or_stop(candidate);
    }
    for (std::size_t i = 0; i < best_.program.earlier.size(); ++i) {
      shrink(best_.program.earlier[i], [&](const Program& smaller) {
        Program candidate = best_.program;
        candidate.earlier[i] = smaller;
        return !smaller.operations.empty() && fails_or_stop(candidate);
      });
    }
  }

  /// Shrinks the last program, with the same earlier ones.
  void shrink_last(std::span<const Program> avoided) {
    Program last = best_.program;
    const std::vector<Program> earlier = std::exchange(last.earlier, {});
    const auto still_fails = [&](Program candidate) {
      const auto contained = [&](const Program& pattern) { return contains(candidate, pattern); };
      if (std::ranges::any_of(avoided, contained)) return false;
      candidate.earlier = earlier;
      return fails_or_stop(candidate);
    };
    shrink(last, still_fails, worker_.rules().network_of(last));
  }

  /// Throws Stopped to leave the shrinker, whose remaining passes can take long.
  bool fails_or_stop(const Program& program) {
    if (!program.earlier.empty() && ++tries_at_a_run_ > max_tries_at_a_run) best_.cut_short = true;
    const bool failed = fails(program);
    if (best_.cut_short) throw Stopped();
    return failed;
  }

  template <class Work>
  void until_cut_short(const Work& work) {
    try {
      work();
    } catch (const Stopped&) {
      best_.cut_short = true;
    }
  }

  Worker& worker_;
  Finding best_;
  std::string cause_;
  Options options_;
  IsWanted is_wanted_;
  Stopwatch watch_;
  std::size_t tries_at_a_run_ = 0;
};

/// Tries the failing program after the latest of those before it, and then after twice as many.
bool fails_after_others(Trials& trials, Program program, const ProgramLog& history) {
  std::vector<Program> before = history.programs();
  if (!before.empty()) before.pop_back();
  std::erase_if(before, [](const Program& other) { return other.operations.empty(); });
  for (std::size_t count = 1; count / 2 < before.size(); count *= 2) {
    const auto latest = static_cast<std::ptrdiff_t>(std::min(count, before.size()));
    program.earlier.assign(before.end() - latest, before.end());
    if (format(program).size() > limits::file_bytes / 2) return false;
    if (trials.check(program)) return true;
    if (trials.best().cut_short) return false;
  }
  return false;
}

Finding confirmed(Worker& worker, const Finding& found, const Finding& shrunk,
                  const ProgramLog& history) {
  const Options fresh{.wait = found.is_hang_or_oom() ? Worker::Wait::brief : Worker::Wait::full,
                      .fresh = true};
  if (Trials trials(worker, shrunk, fresh); trials.check(shrunk.program)) return trials.best();
  Trials trials(worker, found, fresh);
  if (!trials.check(found.program) && !fails_after_others(trials, found.program, history)) {
    Finding unrepeated = trials.best();
    unrepeated.flaky = !unrepeated.cut_short;
    return unrepeated;
  }
  // An intermittent fault may have failed after the others by mere chance.
  const auto has_gained_others = [&] {
    return found.program.earlier.empty() && !trials.best().program.earlier.empty();
  };
  for (auto left = runs_to_believe_a_pass(found.program); left > 0 && has_gained_others(); --left)
    trials.fails(found.program);
  trials.shrink_all();
  return trials.best();
}

}  // namespace

Program up_to_failure(const Program& program, const Failure& failure, const Rules& rules) {
  const auto ranks = [&](const Program& its) {
    return std::pair(rules.ranks_of(its), rules.ranks_share_inputs(its));
  };
  Program cut = without_operations(program, failure.step + 1, program.operations.size());
  if (ranks(cut) == ranks(program)) return cut;
  cut = program;
  for (std::size_t step = program.operations.size() - 1; step > failure.step; --step) {
    if (Program shorter = without_operations(cut, step, 1); ranks(shorter) == ranks(program))
      cut = std::move(shorter);
  }
  return cut;
}

Finding shrink_finding(Worker& worker, const Finding& found, std::span<const Program> avoided,
                       const IsWanted& is_wanted) {
  Trials trials(worker, found,
                {.wait = found.is_hang_or_oom() ? Worker::Wait::hasty : Worker::Wait::full},
                is_wanted);
  trials.shrink_all(avoided);
  return trials.best();
}

Finding confirm(Worker& worker, const Finding& found, const Finding& shrunk,
                const ProgramLog& history) {
  Finding result = confirmed(worker, found, shrunk, history);
  result.cpu_seconds = worker.cpu_seconds();
  return result;
}

std::size_t runs_to_believe_a_pass(const Program& program) {
  return program.earlier.empty() ? info_of(program.family()).runs_to_believe_a_pass : 2;
}

Recurrence recur(Worker& worker, const Program& program, Worker::Wait wait,
                 const std::function<bool(const Failure&)>& is_wanted) {
  Recurrence result;
  for (std::size_t run = 0; run < runs_to_believe_a_pass(program); ++run) {
    if (run > 0 && worker.urgency() != Urgency::none) throw Stopped();
    const auto failure =
        worker.run(program, {.wait = wait, .fresh = run == 0, .plain = true}).failure;
    if (!failure) continue;
    const bool is_last = !is_wanted || is_wanted(*failure) || failure->is_hang_or_oom();
    if (is_last || !result.failure) result = {failure, run > 0};
    if (is_last) break;
  }
  return result;
}

}  // namespace hookproof
