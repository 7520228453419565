#include "properties/engine/run/runner.h"

#include <utility>

#include "properties/engine/subject/statement_subject.h"

namespace hookproof {
namespace {

std::unique_ptr<Lockstep> make_lockstep(const Program& program, const Rules& rules,
                                        const RunOptions& options) {
  const auto make =
      program.family() == Family::hooks ? make_probe_lockstep : make_statement_lockstep;
  return make(program, rules, options);
}

}  // namespace

Rules rules_of(const Library& library, const std::string& device) {
  const auto refuse_if = [](const std::optional<std::string>& cause) {
    if (cause) throw EnvironmentError("the adapter's declaration is wrong: " + *cause);
  };
  Rules rules{library.traits(), library.second_traits(), nullptr, device != "cpu"};
  const auto* statements = dynamic_cast<const StatementLibrary*>(&library);
  if (auto declared = statements ? statements->capabilities() : Capabilities{};
      !declared.words.empty() || !declared.networks.empty()) {
    std::size_t toggles = 0;
    for (NetworkInfo& network : declared.networks) {
      network.first_toggle = std::exchange(toggles, toggles + network.toggles.size());
      if (const auto cause = contradiction(network))
        throw EnvironmentError("the network's declaration is wrong: " + *cause + ".");
    }
    refuse_if(contradiction(declared));
    rules.statements = std::make_shared<const Capabilities>(std::move(declared));
    if (!has_probes(rules)) return rules;
  }
  for (const bool second : {false, true}) refuse_if(contradiction(rules.of(second)));
  return rules;
}

Verdict run(const Program& program, Library& library, const Rules& rules, Progress& progress,
            const RunOptions& options) {
  progress.steps = 0;
  progress.known = 0;
  Verdict verdict;
  const std::size_t end = program.operations.size();
  std::size_t step = 0;
  const auto lockstep = make_lockstep(program, rules, options);
  lockstep->on_trigger = [&](const Trigger& trigger) {
    if (trigger.excuses || verdict.known) return;
    verdict.known = trigger.bug;
    progress.known = trigger.bug + 1;
    lockstep->stats.lost = end - step;
  };
  lockstep->start(library, progress);
  for (; step <= end && !verdict.failure; ++step) {
    Step expected = lockstep->expect(step);
    progress.begin(step);
    Step actual = lockstep->perform(step);
    if (step < end && !verdict.known) lockstep->count(step, actual);
    if (actual.outcome == Outcome::refused && program.family() == Family::network)
      verdict.refusals.push_back({step, actual.message.substr(0, actual.message.find('\n'))});
    if (options.trace) verdict.trace.push_back(actual);
    verdict.failure = lockstep->compare(step, std::move(expected), std::move(actual));
    if (verdict.failure) verdict.failure->step = step;
  }
  verdict.run_stats = lockstep->stats;
  return verdict;
}

Program insisting(Program program, const Refusal& refusal) {
  const auto at = program.operations.begin() + static_cast<std::ptrdiff_t>(refusal.step);
  program.operations.insert(at, {0, network_line("insist")});
  return program;
}

Verdict verdict_on_loss(const Program& program, const Rules& rules, std::size_t step,
                        const Step& ending) {
  const RunOptions options;
  const auto model = make_lockstep(program, rules, options);
  Failure failure{.step = step, .actual = ending};
  for (std::size_t i = 0; i <= step; ++i) {
    failure.expected = model->expect(i);
    if (i < program.operations.size()) model->count(i, i < step ? failure.expected : ending);
  }
  failure.expected.observations.clear();  // The subject had no chance to report any.
  return {model->stats, std::move(failure), {}, {}, {}};
}

std::optional<Obstacle> first_obstacle(const Program& program, const Rules& rules,
                                       std::span<const Trigger> triggers) {
  const RunOptions options{triggers};
  const auto model = make_lockstep(program, rules, options);
  bool met = false;
  model->on_trigger = [&](const Trigger&) { met = true; };
  for (std::size_t step = 0; step < program.operations.size(); ++step) {
    try {
      model->expect(step);
    } catch (const LimitError& error) {
      return Obstacle{step, error.what()};
    }
    if (met) return Obstacle{step};
  }
  return std::nullopt;
}

}  // namespace hookproof
