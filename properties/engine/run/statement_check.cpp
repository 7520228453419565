#include "properties/engine/run/statement_check.h"

#include <algorithm>
#include <utility>

#include "model/text/format.h"
#include "model/oracles/oracle.h"
#include "properties/engine/adapter/attempt.h"

namespace hookproof {
namespace {

constexpr std::size_t remembered_twins = 20'000;

Step perform(StatementSubject& build_for, const Operation& operation) {
  Step step;
  step.outcome =
      attempt([&] { return build_for.perform(*operation.as<Statement>(), operation.module, step.observations); },
              step.message);
  return step;
}

Step close(StatementSubject& build_for) {
  Step step;
  const auto work = [&] {
    build_for.close(step.observations);
    return true;
  };
  step.outcome = attempt(work, step.message);
  return step;
}

/// A number within its bound is whatever it was. One with no bound goes unchecked, as does what an
/// undeclared exception left behind.
void apply(const Bound& bound, Step& expected, const Step& actual) {
  for (const Observation& observation : actual.observations) {
    if (observation.kind != bound.kind) continue;
    expected.observations.push_back(observation);
    if (bound.most && actual.outcome != Outcome::threw &&
        std::stoll(observation.value) > static_cast<long long>(*bound.most)) {
      expected.observations.back().value = "at most " + std::to_string(*bound.most);
    }
  }
}

class RigRun {
 public:
  RigRun(const Program& program, StatementLibrary& rigs, const Rules& rules, Progress& progress,
         const RunOptions& options)
      : program_(program),
        rigs_(rigs),
        progress_(progress),
        options_(options),
        twins_(run_twins(*make_oracle(program, rules))),
        oracle_(make_oracle(program, rules)),
        subject_(rigs.build_for(program.family(), program.modules)) {}

  Verdict finish() && {
    for (std::size_t step = 0; step < program_.operations.size() && !verdict_.failure; ++step) {
      begin(step);
      take_step(step, program_.operations[step]);
    }
    if (verdict_.failure) {
      close(*subject_);
    } else {
      begin(program_.operations.size());
      judge(program_.operations.size(), {}, close(*subject_));
    }
    return std::move(verdict_);
  }

 private:
  void begin(std::size_t step) {
    progress_.steps = step + 1;
    ++progress_.heartbeat;
  }

  /// Gives the kinds of fact that are excused on that line.
  std::vector<std::string> meet_triggers(std::size_t step, const Vocabulary& tags) {
    std::vector<std::string> excused;
    for (const Trigger& trigger : options_.triggers) {
      if (!trigger.matches(program_.operations[step], tags)) continue;
      if (trigger.excuses) {
        excused.push_back(trigger.observation);
      } else if (!verdict_.known) {
        verdict_.known = trigger.bug;
        progress_.known = trigger.bug + 1;
        verdict_.run_stats.lost = program_.operations.size() - step;
      }
    }
    return excused;
  }

  void take_step(std::size_t step, const Operation& line) {
    Plan plan = oracle_->plan(line);
    if (!plan.operation) return judge(step, {}, {});
    const std::vector<std::string> excused = meet_triggers(step, plan.tags);
    Step& expected = plan.expected;
    if (!plan.twin.empty()) {
      expected = std::move(twins_[step]);
      std::erase_if(expected.observations, [&](const Observation& observation) {
        return std::count(plan.compared.begin(), plan.compared.end(), observation.kind) == 0;
      });
      ++verdict_.run_stats.twin_comparisons;
    }
    Step actual = perform(*subject_, *plan.operation);
    if (!verdict_.known) verdict_.run_stats.count(*line.as<Statement>(), actual);
    const auto is_excused = [&](const Observation& observation) {
      return std::ranges::count(excused, observation.kind) > 0;
    };
    verdict_.run_stats.excused += std::erase_if(actual.observations, is_excused);
    std::erase_if(expected.observations, is_excused);
    if (options_.collector) options_.collector->line(plan, actual);
    for (const Bound& bound : plan.bounds) apply(bound, expected, actual);
    if (plan.may_refuse && actual.outcome == Outcome::refused) {
      expected = actual;
    } else if (expected.outcome == Outcome::threw) {
      // The twin is a program too, and its own failure is no measure for this one.
      ++verdict_.run_stats.unspecified;
      expected =
          actual.outcome == Outcome::threw ? Step{.events = {}, .observations = actual.observations} : actual;
    }
    judge(step, std::move(expected), std::move(actual));
    // An exception that is no open refusal is the compiler's, since the twin had none.
    if (verdict_.failure && plan.may_refuse) verdict_.failure->violation.law = Law::parity;
  }

  /// All before the program itself, since libraries keep state that two rigs would share.
  std::vector<Step> run_twins(Oracle& oracle) {
    std::vector<Step> twins(program_.operations.size());
    for (std::size_t step = 0; step < twins.size(); ++step) {
      const Plan plan = oracle.plan(program_.operations[step]);
      if (!plan.operation || plan.twin.empty()) continue;
      begin(step);
      twins[step] = twin(plan.twin);
    }
    return twins;
  }

  Step twin(const std::vector<Operation>& lines) {
    TwinCache unshared;
    TwinCache& cache = options_.twins ? *options_.twins : unshared;
    const std::string key = format({program_.modules, lines});
    if (const auto found = cache.find(key); found != cache.end()) return found->second;
    if (cache.size() >= remembered_twins) cache.clear();
    const auto build_for = rigs_.build_for(program_.family(), program_.modules);
    Step last;
    for (auto line = lines.begin(); line != lines.end() && last.outcome != Outcome::threw; ++line) {
      last = perform(*build_for, *line);
      ++progress_.heartbeat;
    }
    if (Step closed = close(*build_for); closed.outcome == Outcome::threw) last = std::move(closed);
    return cache[key] = last;
  }

  void judge(std::size_t step, Step expected, Step actual) {
    if (options_.trace) verdict_.trace.push_back(actual);
    const auto difference = first_difference(expected, actual);
    if (!difference) return;
    Violation violation;
    Blame blame;
    if (!difference->kind().empty() || actual.outcome <= Outcome::failed) {
      blame = oracle_->blame(*difference);
      violation = {blame.law, Symptom::worded};
    }
    verdict_.failure = {step, violation, std::move(expected), std::move(actual),
                        std::move(blame.phrase)};
  }

  const Program& program_;
  StatementLibrary& rigs_;
  Progress& progress_;
  const RunOptions& options_;
  std::vector<Step> twins_;
  std::unique_ptr<Oracle> oracle_;
  std::unique_ptr<StatementSubject> subject_;
  Verdict verdict_;
};

}  // namespace

Verdict run_on_rig(const Program& program, StatementLibrary& rigs, const Rules& rules, Progress& progress,
                   const RunOptions& options) {
  return RigRun(program, rigs, rules, progress, options).finish();
}

}  // namespace hookproof
