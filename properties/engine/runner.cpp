#include "properties/engine/runner.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "model/reference.h"
#include "properties/engine/performer.h"
#include "properties/engine/rig_run.h"

namespace hookproof {
namespace {

class Run {
 public:
  Run(const Program& program, Library& library, const Rules& rules, Progress& progress,
      const RunOptions& options)
      : program_(program),
        progress_(progress),
        keeps_trace_(options.trace),
        marker_(options.marker),
        reference_(program.modules, rules, observer(options.triggers)),
        performer_(program, library, rules, progress.pulse) {}

  Verdict finish() && {
    for (std::size_t step = 0; step <= program_.operations.size() && !verdict_.failure; ++step) {
      take_step(step);
    }
    verdict_.coverage.twin_comparisons = performer_.twin_comparisons();
    return std::move(verdict_);
  }

 private:
  Observer observer(std::span<const Trigger> triggers) {
    Observer watcher = watch(triggers, [this](const Trigger& trigger, const Moment&) {
      if (!verdict_.known) verdict_.known = trigger.bug;
      progress_.known = *verdict_.known + 1;
    });
    return marker_ ? marker_->beside(std::move(watcher)) : watcher;
  }

  void take_step(std::size_t step) {
    const Operation* operation = program_.find(static_cast<OperationId>(step));
    Step expected = operation ? reference_.apply(*operation) : reference_.destroy();
    const Script& script = reference_.script();
    const bool collects = operation && operation->as<Collect>();

    progress_.steps.store(step + 1, std::memory_order_relaxed);
    progress_.pulse.fetch_add(1, std::memory_order_relaxed);
    Step actual = performer_.take_step(step, expected.events.size(), script,
                                       collects ? reference_.retained() : std::set<HookId>{});
    if (operation) verdict_.coverage.count(program_, reference_, *operation, actual);
    if (operation && marker_) marker_->step(*operation, actual);
    if (keeps_trace_) verdict_.trace.push_back(actual);
    if (script.relaxed_from) relax(*script.relaxed_from, expected, actual);

    if (const auto violation = judge(reference_, operation, expected, actual)) {
      verdict_.failure = {step, *violation, std::move(expected), std::move(actual)};
      return;
    }
    for (std::size_t i = 0; i < script.doubts.size(); ++i) {
      reference_.settle(script.doubts[i], performer_.listed()[i]);
    }
  }

  void relax(std::size_t from, Step& expected, Step& actual) {
    for (std::size_t i = from; i < actual.events.size(); ++i) reference_.adopt(actual.events[i]);
    expected = {
        {expected.events.begin(), expected.events.begin() + static_cast<std::ptrdiff_t>(from)}};
    actual.events.resize(std::min(from, actual.events.size()));
    // Only an exception from before that point has a message.
    if (actual.message.empty()) actual.outcome = Outcome::done;
  }

  const Program& program_;
  Progress& progress_;
  bool keeps_trace_;
  Marker* marker_;
  Verdict verdict_;
  Reference reference_;
  Performer performer_;
};

}  // namespace

Rules rules_of(const Library& library, const std::string& device) {
  Rules rules{library.traits(), library.second_traits(), nullptr, device != "cpu"};
  const auto* rigs = dynamic_cast<const Rigs*>(&library);
  if (Vocabulary words = rigs ? rigs->vocabulary() : Vocabulary{}; !words.empty()) {
    rules.vocabulary = std::make_shared<const Vocabulary>(std::move(words));
    if (!has_probes(rules)) return rules;
  }
  for (const bool second : {false, true}) {
    if (const auto cause = contradiction(rules.of(second))) {
      throw EnvironmentError("the adapter's declaration is wrong: " + *cause);
    }
  }
  return rules;
}

Verdict run(const Program& program, Library& library, const Rules& rules, Progress& progress,
            const RunOptions& options) {
  progress.steps = 0;
  progress.known = 0;
  if (program.family() != Family::hooks) {
    return run_on_rig(program, dynamic_cast<Rigs&>(library), rules, progress, options);
  }
  return Run(program, library, rules, progress, options).finish();
}

}  // namespace hookproof
