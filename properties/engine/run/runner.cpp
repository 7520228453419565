#include "properties/engine/run/runner.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>

#include "model/text/format.h"
#include "model/oracles/oracle.h"
#include "model/chain/reference.h"
#include "properties/engine/run/executor.h"
#include "properties/engine/run/statement_check.h"

namespace hookproof {
namespace {

/// The modules are looked at when the last hook goes, this many times in a program and at its end.
constexpr std::size_t early_looks_at_modules = 2;

class Run {
 public:
  Run(const Program& program, Library& library, const Rules& rules, Progress& progress,
      const RunOptions& options)
      : program_(program),
        progress_(progress),
        keeps_trace_(options.trace),
        collector_(options.collector),
        reference_(program.modules, rules, observer(options.triggers)),
        executor_(program, library, rules, progress.heartbeat) {}

  Verdict finish() && {
    for (std::size_t step = 0; step <= program_.operations.size() && !verdict_.failure; ++step) {
      take_step(step);
    }
    executor_.count_into(verdict_.run_stats);
    if (verdict_.known) verdict_.run_stats.lost = program_.operations.size() - counted_;
    return std::move(verdict_);
  }

 private:
  Observer observer(std::span<const Trigger> triggers) {
    Observer watcher = watch(triggers, [this](const Trigger& trigger, const HookAction&) {
      if (trigger.excuses) {
        ++verdict_.run_stats.excused;
      } else if (!verdict_.known) {
        verdict_.known = trigger.bug;
        progress_.known = trigger.bug + 1;
      }
      return trigger.excuses;
    });
    return collector_ ? collector_->beside(std::move(watcher)) : watcher;
  }

  void take_step(std::size_t step) {
    const Operation* operation = program_.find(static_cast<OperationId>(step));
    Step expected = operation ? reference_.apply(*operation) : reference_.destroy();
    const StepPlan& plan = reference_.plan();
    const bool collects = operation && operation->as<Collect>();

    progress_.steps.store(step + 1, std::memory_order_relaxed);
    progress_.heartbeat.fetch_add(1, std::memory_order_relaxed);
    Step actual = executor_.take_step(step, expected.events.size(), plan,
                                       collects ? reference_.retained() : std::set<HookId>{});
    if (operation && !verdict_.known) {
      verdict_.run_stats.count(program_, reference_, *operation, actual);
      ++counted_;
    }
    if (operation && collector_) collector_->step(*operation, actual);
    if (keeps_trace_) verdict_.trace.push_back(actual);
    if (plan.relaxed_from) relax(*plan.relaxed_from, expected, actual);

    if (const auto violation = judge(reference_, operation, expected, actual)) {
      verdict_.failure = {step, *violation, std::move(expected), std::move(actual)};
      return;
    }
    for (std::size_t i = 0; i < plan.indeterminate.size(); ++i) {
      reference_.settle(plan.indeterminate[i], executor_.listed()[i]);
    }
    if (const auto& gradient = executor_.wrong_gradient(); gradient && !plan.relaxed_from) {
      return deviate(step, Law::grad, *gradient, expected);
    }
    if (operation && is_time_to_look(step)) look_at_modules(step, expected);
  }

  bool is_time_to_look(std::size_t step) {
    const bool is_last = step + 1 == program_.operations.size();
    if (looks_ >= early_looks_at_modules && !is_last) return false;
    // The ledger has a node for every hook that there has been.
    const std::size_t hooks = reference_.history().nodes().size();
    if ((hooks == hooks_at_last_look_ && !is_last) || hooks == 0 || reference_.has_hooks()) {
      return false;
    }
    hooks_at_last_look_ = hooks;
    ++looks_;
    return true;
  }

  void look_at_modules(std::size_t step, const Step& expected) {
    Step actual = expected;
    if (const auto left = executor_.left_behind(actual)) {
      deviate(step, Law::restore, *left, expected);
    } else if (actual.outcome == Outcome::threw) {
      verdict_.failure = {step, {Law::safe, Symptom::abnormal_end}, expected, std::move(actual)};
    }
  }

  /// The step's events were as expected.
  void deviate(std::size_t step, Law law, const ObservedChange& change, const Step& expected) {
    const std::string about = "of " + format_path(program_.modules, change.module);
    Failure failure{step, {law, Symptom::worded}, {}, {}};
    const Observation due{change.what, about, change.expected};
    const Observation seen{change.what, about, change.actual};
    failure.expected.observations = {due};
    failure.actual.observations = {seen};
    failure.expected.outcome = failure.actual.outcome = expected.outcome;
    failure.phrase = (law == Law::restore ? "once the hooks were gone, " : "") +
                     Difference{&due, &seen}.plainly();
    verdict_.failure = std::move(failure);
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
  SignalCollector* collector_;
  Verdict verdict_;
  std::size_t counted_ = 0;
  std::size_t looks_ = 0;
  std::size_t hooks_at_last_look_ = 0;
  Reference reference_;
  Executor executor_;
};

}  // namespace

Rules rules_of(const Library& library, const std::string& device) {
  Rules rules{library.traits(), library.second_traits(), nullptr, device != "cpu"};
  const auto* rigs = dynamic_cast<const StatementLibrary*>(&library);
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
    return run_on_rig(program, dynamic_cast<StatementLibrary&>(library), rules, progress, options);
  }
  return Run(program, library, rules, progress, options).finish();
}

}  // namespace hookproof
