// Probe hooks: the model is the reference chain, and the Executor drives the subject.
#include <algorithm>
#include <utility>

#include "model/chain/laws.h"
#include "model/text/format.h"
#include "properties/engine/run/executor.h"
#include "properties/engine/run/lockstep.h"

namespace hookproof {
namespace {

/// The modules are inspected when their last hook goes, this many times in a program, and again at
/// the program's end.
constexpr std::size_t early_inspections = 2;

class ProbeLockstep : public Lockstep {
 public:
  ProbeLockstep(const Program& program, const Rules& rules, const RunOptions& options)
      : program_(program),
        rules_(rules),
        collector_(options.collector),
        reference_(program.modules, rules, observer(options.triggers)) {}

  void start(Library& library, Progress& progress) override {
    executor_ = std::make_unique<Executor>(program_, library, rules_, progress.heartbeat, stats);
  }

  Step expect(std::size_t step) override {
    // With no subject to ask, assume that a failed operation kept its hooks.
    for (const IndeterminateHook& hook : reference_.plan().indeterminate) {
      if (!executor_) reference_.settle(hook, true);
    }
    operation_ = program_.find(static_cast<OperationId>(step));
    Step expected = operation_ ? reference_.apply(*operation_) : reference_.destroy();
    expected_events_ = expected.events.size();
    return expected;
  }

  Step perform(std::size_t step) override {
    // Listing every hook that may stay is slow in a long program, and seldom needed.
    std::optional<std::set<HookId>> retained;
    const auto may_stay = [this, &retained](HookId hook) {
      if (reference_.is_registered(hook)) return true;
      if (!retained) retained = reference_.retained();
      return retained->contains(hook);
    };
    Step actual = executor_->take_step(step, expected_events_, reference_.plan(), may_stay);
    if (operation_ && collector_) collector_->step(*operation_, actual);
    return actual;
  }

  void count(std::size_t step, const Step& actual) override {
    stats.count(program_, reference_, program_.operations[step], actual);
  }

  std::optional<Failure> compare(std::size_t step, Step expected, Step actual) override {
    const StepPlan& plan = reference_.plan();
    if (plan.relaxed_from) relax(*plan.relaxed_from, expected, actual);
    if (auto failure = judge(reference_, operation_, expected, actual)) {
      failure->expected = std::move(expected);
      failure->actual = std::move(actual);
      return failure;
    }
    for (std::size_t i = 0; i < plan.indeterminate.size(); ++i) {
      reference_.settle(plan.indeterminate[i], executor_->listed()[i]);
    }
    if (const auto& gradient = executor_->wrong_gradient(); gradient && !plan.relaxed_from) {
      return failure_for(Law::grad, *gradient, expected.outcome);
    }
    if (!operation_ || !is_time_to_inspect(step)) return std::nullopt;
    if (const auto change = executor_->left_behind(actual)) {
      return failure_for(Law::restore, *change, expected.outcome);
    }
    if (actual.outcome != Outcome::threw) return std::nullopt;
    return Failure{.expected = std::move(expected), .actual = std::move(actual)};
  }

 private:
  Observer observer(std::span<const Trigger> triggers) {
    Observer watcher = watch(triggers, [this](const Trigger& trigger, const HookAction&) {
      on_trigger(trigger);
      if (trigger.excuses) ++stats.excused;
      return trigger.excuses;
    });
    return collector_ ? collector_->beside(std::move(watcher)) : watcher;
  }

  /// Takes the part of both steps about which the library promises nothing out of the comparison.
  void relax(std::size_t from, Step& expected, Step& actual) {
    for (std::size_t i = from; i < actual.events.size(); ++i) reference_.adopt(actual.events[i]);
    expected = {
        {expected.events.begin(), expected.events.begin() + static_cast<std::ptrdiff_t>(from)}};
    actual.events.resize(std::min(from, actual.events.size()));
    // Only an exception from before that point has a message.
    if (actual.message.empty()) actual.outcome = Outcome::done;
  }

  bool is_time_to_inspect(std::size_t step) {
    const bool is_last = step + 1 == program_.operations.size();
    if (inspections_ >= early_inspections && !is_last) return false;
    const std::size_t hooks_ever = reference_.history().nodes().size();
    if ((hooks_ever == hooks_at_last_inspection_ && !is_last) || hooks_ever == 0 ||
        reference_.has_hooks()) {
      return false;
    }
    hooks_at_last_inspection_ = hooks_ever;
    ++inspections_;
    return true;
  }

  /// Returns the failure for a change that an inspection found in a step whose events were right.
  [[nodiscard]] Failure failure_for(Law law, const ObservedChange& change, Outcome outcome) const {
    const std::string about = "of " + format_path(program_.modules, change.module);
    Failure failure{.law = law,
                    .symptom = Symptom::worded,
                    .expected = {{}, outcome, "", {{change.what, about, change.expected}}},
                    .actual = {{}, outcome, "", {{change.what, about, change.actual}}}};
    failure.phrase =
        (law == Law::restore ? "once the hooks were gone, " : "") + failure.describe_difference();
    return failure;
  }

  const Program& program_;
  const Rules& rules_;
  SignalCollector* collector_;
  Reference reference_;
  /// Null while the model runs alone.
  std::unique_ptr<Executor> executor_;
  /// The present step's operation, which is null in the last step.
  const Operation* operation_ = nullptr;
  std::size_t expected_events_ = 0;
  std::size_t inspections_ = 0;
  std::size_t hooks_at_last_inspection_ = 0;
};

}  // namespace

std::unique_ptr<Lockstep> make_probe_lockstep(const Program& program, const Rules& rules,
                                              const RunOptions& options) {
  return std::make_unique<ProbeLockstep>(program, rules, options);
}

}  // namespace hookproof
