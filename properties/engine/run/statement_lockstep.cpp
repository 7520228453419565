// Statements: the model is the family's Oracle, and the subject is a StatementSubject.
#include <algorithm>
#include <utility>

#include "model/oracles/oracle.h"
#include "model/text/format.h"
#include "properties/engine/run/lockstep.h"
#include "properties/engine/subject/attempt.h"
#include "properties/engine/subject/statement_subject.h"

namespace hookproof {
namespace {

constexpr std::size_t max_cached_twins = 20'000;

/// Performs the line, or closes the subject if `line` is null.
Step take_step(StatementSubject& subject, const Operation* line) {
  Step step;
  const auto work = [&] {
    if (line) return subject.perform(*line->as<Statement>(), line->module, step.observations);
    subject.close(step.observations);
    return true;
  };
  step.outcome = attempt(work, step.message);
  return step;
}

/// Expects whatever number was observed, unless it is above the bound. What an unexpected exception
/// has left behind is not checked.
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

auto is_among(const std::vector<std::string>& kinds) {
  return [&](const Observation& seen) { return std::ranges::count(kinds, seen.kind) > 0; };
}

class StatementLockstep : public Lockstep {
 public:
  StatementLockstep(const Program& program, const Rules& rules, const RunOptions& options)
      : program_(program), rules_(rules), options_(options), oracle_(make_oracle(program, rules)) {}

  /// Runs all twins before the program, since libraries keep state that two subjects would share.
  void start(Library& library, Progress& progress) override {
    auto& statements = dynamic_cast<StatementLibrary&>(library);
    const auto ahead = make_oracle(program_, rules_);
    twins_.resize(program_.operations.size());
    for (std::size_t step = 0; step < twins_.size(); ++step) {
      const Plan plan = ahead->plan(program_.operations[step]);
      if (plan.twin.empty()) continue;
      progress.begin(step);
      twins_[step] = run_twin(plan.twin, statements, progress);
    }
    subject_ = statements.build_for(program_.family(), program_.modules);
  }

  Step expect(std::size_t step) override {
    plan_ = is_end(step) ? Plan{} : oracle_->plan(program_.operations[step]);
    excused_.clear();
    if (!plan_.operation) return {};
    for (const Trigger& trigger : options_.triggers) {
      if (!trigger.matches(program_.operations[step], plan_.tags)) continue;
      on_trigger(trigger);
      if (trigger.excuses) excused_.push_back(trigger.observation);
    }
    if (plan_.twin.empty() || !subject_) return plan_.expected;
    ++stats.twin_comparisons;
    std::erase_if(twins_[step].observations, std::not_fn(is_among(plan_.compared)));
    return std::move(twins_[step]);
  }

  Step perform(std::size_t step) override {
    if (!plan_.operation) return is_end(step) ? take_step(*subject_, nullptr) : Step{};
    Step actual = take_step(*subject_, &*plan_.operation);
    if (options_.collector) options_.collector->line(plan_, actual);
    return actual;
  }

  void count(std::size_t step, const Step& actual) override {
    if (plan_.operation) stats.count(*program_.operations[step].as<Statement>(), actual);
  }

  std::optional<Failure> compare(std::size_t step, Step expected, Step actual) override {
    stats.excused += std::erase_if(actual.observations, is_among(excused_));
    std::erase_if(expected.observations, is_among(excused_));
    for (const Bound& bound : plan_.bounds) apply(bound, expected, actual);
    if (plan_.may_refuse && actual.outcome == Outcome::refused) return std::nullopt;
    if (expected.outcome == Outcome::threw) {
      // The twin has failed, so there is no expected result. Only an exception is certainly wrong.
      ++stats.unspecified;
      if (actual.outcome != Outcome::threw) return std::nullopt;
      expected = {.events = {}, .observations = actual.observations};
    }
    Failure failure{.expected = std::move(expected), .actual = std::move(actual)};
    const bool has_wrong_observation = !failure.wrong_kind().empty();
    if (!has_wrong_observation && failure.expected.outcome == failure.actual.outcome)
      return std::nullopt;
    if (has_wrong_observation || failure.actual.outcome <= Outcome::failed) {
      failure.symptom = Symptom::worded;
      oracle_->explain(failure);
    }
    // Only a compiler may refuse a line. Any other exception is its fault, since the twin had none.
    if (plan_.may_refuse) failure.law = Law::parity;
    if (!is_end(step)) take_step(*subject_, nullptr);
    return failure;
  }

 private:
  [[nodiscard]] bool is_end(std::size_t step) const { return step == program_.operations.size(); }

  Step run_twin(const std::vector<Operation>& lines, StatementLibrary& library,
                Progress& progress) {
    TwinCache unshared;
    TwinCache& cache = options_.twins ? *options_.twins : unshared;
    const std::string key = format({program_.modules, lines});
    if (const auto found = cache.find(key); found != cache.end()) return found->second;
    if (cache.size() >= max_cached_twins) cache.clear();
    const auto twin = library.build_for(program_.family(), program_.modules);
    Step last;
    for (auto line = lines.begin(); line != lines.end() && last.outcome != Outcome::threw; ++line) {
      last = take_step(*twin, &*line);
      ++progress.heartbeat;
    }
    if (Step closed = take_step(*twin, nullptr); closed.outcome == Outcome::threw)
      last = std::move(closed);
    return cache[key] = last;
  }

  const Program& program_;
  const Rules& rules_;
  const RunOptions& options_;
  std::unique_ptr<Oracle> oracle_;
  /// For each line that has a twin, the twin's last step.
  std::vector<Step> twins_;
  /// Null while the model runs alone.
  std::unique_ptr<StatementSubject> subject_;
  /// The present line's plan, and the kinds of observation that a known bug excuses on it.
  Plan plan_;
  std::vector<std::string> excused_;
};

}  // namespace

std::unique_ptr<Lockstep> make_statement_lockstep(const Program& program, const Rules& rules,
                                                  const RunOptions& options) {
  return std::make_unique<StatementLockstep>(program, rules, options);
}

}  // namespace hookproof
