// The one runner. It steps a program through the model and a fresh subject side by side, and stops
// at the first difference.
#pragma once

#include <vector>

#include "properties/engine/run/lockstep.h"

namespace hookproof {

/// A network's line that the subject declined.
struct Refusal {
  std::size_t step = 0;
  std::string reason;
};

struct Verdict {
  RunStats run_stats;
  std::optional<Failure> failure;
  /// The index of the first known bug whose trigger the run met. A later failure is not a finding.
  std::optional<std::size_t> known;
  /// These three are filled in only on request.
  std::vector<Step> trace;
  Signals signals;
  std::string executed_lines{};
  std::vector<Refusal> refusals{};
};

/// Returns the program with an `insist` before that line, so that the refusal is a failure.
Program insisting(Program program, const Refusal& refusal);

/// Collects what the library declares. Throws EnvironmentError if no library could be like that.
Rules rules_of(const Library& library, const std::string& device = "cpu");

/// Runs the program in this process. Throws LimitError, and whatever Library::build throws.
Verdict run(const Program& program, Library& library, const Rules& rules, Progress& progress,
            const RunOptions& options = {});

/// Returns the verdict on a subject that crashed or hung in `step`, as `ending` describes.
Verdict verdict_on_loss(const Program& program, const Rules& rules, std::size_t step,
                        const Step& ending);

/// Where the model alone has to stop.
struct Obstacle {
  std::size_t step = 0;
  /// The message of the LimitError, or an empty text if the step meets a trigger.
  std::string over_limit{};
};
/// Returns the first operation that goes over a limit or meets one of the triggers.
std::optional<Obstacle> first_obstacle(const Program& program, const Rules& rules,
                                       std::span<const Trigger> triggers = {});

}  // namespace hookproof
