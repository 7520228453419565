#include "properties/engine/finding.h"

#include <algorithm>

#include "properties/engine/pattern.h"
#include "properties/engine/profile.h"
#include "properties/engine/rewrite.h"
#include "properties/engine/shrink.h"

namespace hookproof {
namespace {

/// Each step down costs a wait.
constexpr std::chrono::seconds time_to_shrink_a_runaway{10};

using RunMethod = Verdict (Worker::*)(const Program&);

std::optional<Failure> breaks(Worker& worker, RunMethod run, const Program& program,
                              const Finding& found) {
  if (!supports(worker.rules(), program)) return std::nullopt;
  try {
    const Verdict verdict = (worker.*run)(program);
    const auto& failure = verdict.failure;
    // A crash and a hang break one law, and seldom have one cause. Nor do a compiler's exception
    // and its wrong result.
    const bool alike =
        failure && failure->violation.law == found.law() &&
        failure->runs_away() == found.runs_away() &&
        (found.law() != Law::parity || failure->actual.outcome == found.failure.actual.outcome);
    return alike && !verdict.known ? failure : std::nullopt;
  } catch (const LimitError&) {
    // Dropping a removal or a skip can make a program too large to run.
    return std::nullopt;
  }
}

Finding minimise_with(Worker& worker, RunMethod run, const Finding& found,
                      std::span<const Program> avoided) {
  Finding shrunk = found;
  const auto deadline = std::chrono::steady_clock::now() + time_to_shrink_a_runaway;
  shrunk.program = shrink(up_to_failure(found.program, found.failure), [&](const Program& program) {
    shrunk.cut_short = found.runs_away() && std::chrono::steady_clock::now() > deadline;
    if (shrunk.cut_short) return false;
    const auto contained = [&](const Program& pattern) { return contains(program, pattern); };
    if (std::any_of(avoided.begin(), avoided.end(), contained)) return false;
    const auto failure = breaks(worker, run, program, found);
    if (failure) shrunk.failure = *failure;
    return failure.has_value();
  });
  return shrunk;
}

}  // namespace

Program up_to_failure(const Program& program, const Failure& failure) {
  return without_operations(program, failure.step + 1, program.operations.size());
}

Finding minimise(Worker& worker, const Finding& found, std::span<const Program> avoided) {
  return minimise_with(worker, found.runs_away() ? &Worker::run_hastily : RunMethod(&Worker::run),
                       found, avoided);
}

Finding confirm(Worker& worker, const Finding& found, const Finding& shrunk) {
  Finding result = found;
  if (const auto failure = breaks(worker, &Worker::run_fresh, shrunk.program, found)) {
    result = shrunk;
    result.failure = *failure;
  } else if (const auto whole = breaks(worker, &Worker::run_fresh, found.program, found)) {
    result = minimise_with(worker, &Worker::run_fresh, {found.program, *whole}, {});
  } else {
    result.flaky = true;
  }
  result.cpu_seconds = worker.cpu_seconds();
  return result;
}

}  // namespace hookproof
