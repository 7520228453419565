#include "properties/engine/search/suspects.h"

#include <algorithm>

#include "model/text/format.h"
#include "properties/engine/search/key.h"

namespace hookproof {
namespace {

/// A large network's programs are slow, and a broken library has many findings.
constexpr double most_seconds_for_one = 3;
constexpr double most_seconds_in_all = 12;
constexpr double weight_of_shorter = 3;

/// A neighbour that never looks at the model as the finding does may well pass over the fault. One
/// that only lacks a line says the most.
double weight_of(const Program& neighbour, const Program& failing) {
  if (neighbour.operations.back().keyword() != failing.operations.back().keyword()) return 0.1;
  return neighbour.operations.size() < failing.operations.size() ? weight_of_shorter : 1;
}

/// Returns a program that builds the same network and switches nothing on.
Program only_building(Program program) {
  program.operations = {Operation(0, network_line("inspect"))};
  return program;
}

}  // namespace

const Verdict& SuspectSearch::verdict_on(Worker& worker, const Program& program) {
  const std::string text = format(program);
  if (const auto found = verdicts_.find(text); found != verdicts_.end()) return found->second;
  Verdict verdict;
  try {
    verdict = worker.run(program,
                         {.wait = Worker::Wait::brief, .plain = true, .records = Recording::lines});
  } catch (const LimitError&) {  // NOLINT(bugprone-empty-catch): it has executed no lines.
  }
  return verdicts_[text] = std::move(verdict);
}

Ranking SuspectSearch::suspects_of(Worker& worker, const Finding& finding,
                                   std::size_t most_neighbours) {
  // A worker that has to be killed takes its record with it.
  if (!library_ || has_given_up_ || finding.is_hang_or_oom() || worker.urgency() == Urgency::now)
    return {};
  const Program program = up_to_failure(finding.program, finding.failure, worker.rules());
  const std::string& message = finding.failure.actual.message;
  const std::string& description = message.empty() ? finding.failure.phrase : message;
  const Stopwatch watch;
  std::vector<ExecutedLines> runs;
  std::string modules;
  try {
    const std::string_view kind = finding.failure.wrong_kind();
    if (program.family() == Family::network && (kind == "output" || kind == "gradient")) {
      modules =
          worker
              .run(program,
                   {.wait = Worker::Wait::brief, .plain = true, .records = Recording::modules})
              .executed_lines;
    }
    if (most_neighbours == 0) {
      return library_->rank({{verdict_on(worker, program).executed_lines, true}}, modules,
                            description, earlier_folders_);
    }
    // A first run also executes what the process then caches, such as the twin.
    if (!verdicts_.contains(format(program)))
      worker.run(program, {.wait = Worker::Wait::brief, .plain = true});
    runs.push_back({verdict_on(worker, program).executed_lines, true});
    for (const Program& neighbour : neighbours_of(program, worker.rules())) {
      const bool has_time =
          watch.seconds() < std::min(most_seconds_for_one, most_seconds_in_all - seconds_);
      if (!verdicts_.contains(format(neighbour))) {
        if (most_neighbours == 0 || !has_time || !program.earlier.empty()) continue;
        --most_neighbours;
      }
      const Verdict& verdict = verdict_on(worker, neighbour);
      // Another kind of failure may have another cause, so it says nothing either way.
      if (verdict.failure && key_of(neighbour, *verdict.failure, Strictness::symptom) !=
                                 key_of(program, finding.failure, Strictness::symptom))
        continue;
      runs.push_back(
          {verdict.executed_lines, verdict.failure.has_value(), weight_of(neighbour, program)});
    }
    // With no passing run to compare, the long functions that build a model would come first.
    if (program.family() == Family::network && std::ranges::all_of(runs, &ExecutedLines::fails)) {
      const Verdict& built = verdict_on(worker, only_building(program));
      if (!built.failure) runs.push_back({built.executed_lines, false, weight_of_shorter});
    }
  } catch (const Stopped&) {           // NOLINT(bugprone-empty-catch): the runs so far will do.
  } catch (const EnvironmentError&) {  // NOLINT(bugprone-empty-catch): the finding matters more.
  }
  seconds_ += watch.seconds();
  has_given_up_ = runs.empty();
  if (has_given_up_) return {};
  return library_->rank(runs, modules, description, earlier_folders_);
}

}  // namespace hookproof
