#include "properties/engine/rig_run.h"

#include <algorithm>
#include <utility>

#include "model/format.h"
#include "model/oracle.h"
#include "properties/engine/attempt.h"

namespace hookproof {
namespace {

constexpr std::size_t remembered_twins = 20'000;

Step perform(Rig& rig, const Operation& operation) {
  Step step;
  step.outcome =
      attempt([&] { return rig.perform(*operation.as<Statement>(), operation.module, step.facts); },
              step.message);
  return step;
}

Step close(Rig& rig) {
  Step step;
  const auto work = [&] {
    rig.close(step.facts);
    return true;
  };
  step.outcome = attempt(work, step.message);
  return step;
}

/// A number within its bound is whatever it was. One with no bound goes unchecked, as does what an
/// undeclared exception left behind.
void apply(const Bound& bound, Step& expected, const Step& actual) {
  for (const Fact& fact : actual.facts) {
    if (fact.kind != bound.kind) continue;
    expected.facts.push_back(fact);
    if (bound.most && actual.outcome != Outcome::threw &&
        std::stoll(fact.value) > static_cast<long long>(*bound.most)) {
      expected.facts.back().value = "at most " + std::to_string(*bound.most);
    }
  }
}

class RigRun {
 public:
  RigRun(const Program& program, Rigs& rigs, const Rules& rules, Progress& progress,
         const RunOptions& options)
      : program_(program),
        rigs_(rigs),
        progress_(progress),
        options_(options),
        twins_(run_twins(*make_oracle(program, rules))),
        oracle_(make_oracle(program, rules)),
        rig_(rigs.rig(program.family(), program.modules)) {}

  Verdict finish() && {
    for (std::size_t step = 0; step < program_.operations.size() && !verdict_.failure; ++step) {
      begin(step);
      take_step(step, program_.operations[step]);
    }
    if (verdict_.failure) {
      close(*rig_);
    } else {
      begin(program_.operations.size());
      judge(program_.operations.size(), {}, close(*rig_));
    }
    return std::move(verdict_);
  }

 private:
  void begin(std::size_t step) {
    progress_.steps = step + 1;
    ++progress_.pulse;
  }

  /// Gives the kinds of fact that are excused on that line.
  std::vector<std::string> meet_triggers(std::size_t step, const Vocabulary& tags) {
    std::vector<std::string> excused;
    for (const Trigger& trigger : options_.triggers) {
      if (!trigger.matches(program_.operations[step], tags)) continue;
      if (trigger.excuses) {
        excused.push_back(trigger.fact);
      } else if (!verdict_.known) {
        verdict_.known = trigger.bug;
        progress_.known = trigger.bug + 1;
        verdict_.coverage.lost = program_.operations.size() - step;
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
      std::erase_if(expected.facts, [&](const Fact& fact) {
        return std::count(plan.compared.begin(), plan.compared.end(), fact.kind) == 0;
      });
      ++verdict_.coverage.twin_comparisons;
    }
    Step actual = perform(*rig_, *plan.operation);
    if (!verdict_.known) verdict_.coverage.count(*line.as<Statement>(), actual);
    const auto is_excused = [&](const Fact& fact) {
      return std::ranges::count(excused, fact.kind) > 0;
    };
    verdict_.coverage.excused += std::erase_if(actual.facts, is_excused);
    std::erase_if(expected.facts, is_excused);
    if (options_.marker) options_.marker->line(plan, actual);
    for (const Bound& bound : plan.bounds) apply(bound, expected, actual);
    if (plan.may_refuse && actual.outcome == Outcome::refused) {
      expected = actual;
    } else if (expected.outcome == Outcome::threw) {
      // The twin is a program too, and its own failure is no measure for this one.
      ++verdict_.coverage.unspecified;
      expected =
          actual.outcome == Outcome::threw ? Step{.events = {}, .facts = actual.facts} : actual;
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
    const auto rig = rigs_.rig(program_.family(), program_.modules);
    Step last;
    for (auto line = lines.begin(); line != lines.end() && last.outcome != Outcome::threw; ++line) {
      last = perform(*rig, *line);
      ++progress_.pulse;
    }
    if (Step closed = close(*rig); closed.outcome == Outcome::threw) last = std::move(closed);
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
  Rigs& rigs_;
  Progress& progress_;
  const RunOptions& options_;
  std::vector<Step> twins_;
  std::unique_ptr<Oracle> oracle_;
  std::unique_ptr<Rig> rig_;
  Verdict verdict_;
};

}  // namespace

Verdict run_on_rig(const Program& program, Rigs& rigs, const Rules& rules, Progress& progress,
                   const RunOptions& options) {
  return RigRun(program, rigs, rules, progress, options).finish();
}

}  // namespace hookproof
