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

/// Performs the line, or closes the subject if `line` is null.
Step take_step(StatementSubject& subject, const Operation* line) {
  Step step;
  const auto work = [&] {
    if (line) return subject.perform(*line->as<Statement>(), line->module, step.observations);
    subject.close(step.observations);
    return true;
  };
  step.outcome = attempt(work, step.message, &step.origin);
  if (step.outcome == Outcome::refused) step.message = printable(subject.refusal());
  return step;
}

auto is_among(const std::vector<std::string>& kinds) {
  return [&](const Observation& seen) { return std::ranges::count(kinds, seen.kind) > 0; };
}

/// Matches a difference in values. Rounding cannot lose a tensor, or change its shape or type.
auto is_inexact(const std::string& kind) {
  return [&](const Observation& seen) {
    return seen.kind == kind &&
           (seen.value.starts_with("off by") || seen.value.starts_with("NaN") ||
            seen.value.starts_with("different"));
  };
}

class StatementLockstep : public Lockstep {
 public:
  StatementLockstep(const Program& program, const Rules& rules, const RunOptions& options)
      : program_(program), rules_(rules), options_(options), oracle_(make_oracle(program, rules)) {}

  /// Runs all twins before the program, since libraries keep state that two subjects would share.
  void start(Library& library, Progress& progress) override {
    library_ = &dynamic_cast<StatementLibrary&>(library);
    progress_ = &progress;
    const auto ahead = make_oracle(program_, rules_);
    twins_.resize(program_.operations.size());
    for (std::size_t step = 0; step < twins_.size(); ++step) {
      Plan plan = ahead->plan(program_.operations[step]);
      if (plan.twin.empty()) continue;
      progress.begin(step);
      twins_[step].second = run_twin(plan.twin, condenses(plan));
      twins_[step].first = std::move(plan.twin);
      for (const Rival& rival : plan.rivals) run_twin(rival.without);  // The cache keeps it.
    }
    close_twin();
    subject_ = build(&progress.ranks);
  }

  Step expect(std::size_t step) override {
    plan_ = is_end(step) || is_cut_short_ ? Plan{} : oracle_->plan(program_.operations[step]);
    excused_.clear();
    twin_ = {};
    if (is_cut_short_ && !is_end(step)) ++stats.lost;
    if (!plan_.operation) return {};
    for (const Trigger& trigger : options_.triggers) {
      if (!trigger.matches(program_.operations[step], plan_.tags)) continue;
      on_trigger(trigger);
      if (trigger.excuses) excused_.push_back(trigger.observation);
      is_cut_short_ |=
          trigger.excuses && trigger.holds_for_a_loop(*plan_.operation->as<Statement>());
    }
    if (is_cut_short_) plan_ = {};
    if (plan_.twin.empty() || !subject_) return plan_.expected;
    // After a refusal, the twin is not the one that was foreseen.
    if (twins_[step].first != plan_.twin && plan_.twin_must_be_first) {
      plan_.has_gap = true;
      return plan_.expected;
    }
    twin_ =
        twins_[step].first == plan_.twin ? std::move(twins_[step].second) : run_twin(plan_.twin);
    close_twin();
    ++stats.twin_comparisons;
    Observations& observations = twin_.step.observations;
    std::erase_if(observations, std::not_fn(is_among(plan_.compared)));
    std::ranges::copy(plan_.expected.observations, std::back_inserter(observations));
    return std::move(twin_.step);
  }

  Step perform(std::size_t step) override {
    if (!plan_.operation) return is_end(step) ? take_step(*subject_, nullptr) : Step{};
    Step actual = plan_.preparation ? take_step(*subject_, &*plan_.preparation) : Step{};
    if (actual.outcome == Outcome::done) actual = take_step(*subject_, &*plan_.operation);
    if (options_.collector) options_.collector->line(plan_, actual);
    return actual;
  }

  void count(std::size_t step, const Step& actual) override {
    if (plan_.operation)
      stats.count(*program_.operations[step].as<Statement>(), actual, rules_.network_of(program_));
  }

  std::optional<Failure> compare(std::size_t step, Step expected, Step actual) override {
    if (twin_.tensors && actual.outcome == Outcome::done) {
      const auto work = [&] {
        if (twin_.is_condensed && !make_twin_whole()) return true;
        subject_->compare(*twin_.tensors, plan_.tolerance, expected.observations,
                          actual.observations);
        for (const char* kind : {"output", "gradient", "update"})
          forgive_rounding(kind, expected.observations, actual.observations);
        note_lost_toggles(actual.observations);
        return true;
      };
      actual.outcome = attempt(work, actual.message, &actual.origin);
    }
    oracle_->review(expected, actual);
    for (Step* side : {&expected, &actual})
      std::erase_if(side->observations, is_among(plan_.unchecked));
    stats.excused += std::erase_if(actual.observations, is_among(excused_));
    std::erase_if(expected.observations, is_among(excused_));
    if (plan_.may_refuse && actual.outcome == Outcome::refused) return std::nullopt;
    // A subject says so if it could not make one of its own checks.
    const bool has_skipped = std::erase_if(actual.observations, is_among({"skipped"})) > 0;
    if (has_skipped || plan_.has_gap || expected.outcome == Outcome::threw) ++stats.unspecified;
    if (expected.outcome == Outcome::threw) {
      // The twin has failed, so there is no expected result. Only an exception is certainly wrong.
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
    if (failure.symptom != Symptom::worded) failure.law = plan_.law_of_exception;
    if (!is_end(step)) take_step(*subject_, nullptr);
    return failure;
  }

 private:
  [[nodiscard]] bool is_end(std::size_t step) const { return step == program_.operations.size(); }

  [[nodiscard]] std::unique_ptr<StatementSubject> build(RankProgress* progress = nullptr) const {
    return program_.family() == Family::network
               ? library_->build_network(
                     program_.network, program_.modules,
                     {rules_.ranks_of(program_), progress, rules_.ranks_share_inputs(program_)})
               : library_->build_for(program_.family(), program_.modules);
  }

  /// A checksum can only say that two tensors are equal, which is all that an exact check needs. It
  /// is slower than a comparison, so it is kept for a training loop, which has many large twins.
  [[nodiscard]] bool condenses(const Plan& plan) const {
    using enum NetworkLine;
    const NetworkInfo* network = rules_.network_of(program_);
    const Statement& line = *plan.twin.back().as<Statement>();
    return network && network->is_large() && !plan.twin_must_be_first &&
           plan.tolerance.rtol + plan.tolerance.atol == 0 &&
           (line.is(backward) || line.is(clip) || line.is(step));
  }

  /// If a checksum differs, the twin runs again, to show how far off the subject is.
  bool make_twin_whole() {
    twin_.tensors = subject_->fill_in(twin_.tensors);
    if (!twin_.tensors) twin_.tensors = run_twin(plan_.twin).tensors;
    close_twin();
    plan_.has_gap |= !twin_.tensors;
    return twin_.tensors != nullptr;
  }

  /// Returns nothing if the twin has no results.
  std::optional<bool> has_outputs_of(const std::vector<Operation>& lines) {
    const Twin twin = run_twin(lines);
    close_twin();
    if (!twin.tensors) return std::nullopt;
    Observations due;
    Observations seen;
    subject_->compare(*twin.tensors, {}, due, seen);
    return std::ranges::count(seen, "output", &Observation::kind) == 0;
  }

  /// Whether those results differ from the twin's by more than `rtol`, in that kind.
  [[nodiscard]] bool is_off(StatementSubject& side, const std::string& kind, double rtol) const {
    Tolerance tolerance = plan_.tolerance;
    tolerance.rtol = rtol;
    Observations due;
    Observations seen;
    side.compare(*twin_.tensors, tolerance, due, seen);
    return std::ranges::any_of(seen, is_inexact(kind));
  }

  /// A tiny build of an architecture may magnify rounding without bound, as when it normalises two
  /// values or picks the best of equal scores. A difference then says nothing, if the twin comes
  /// within a factor of ten of it merely by having its weights rounded in another way.
  void forgive_rounding(const std::string& kind, Observations& expected, Observations& actual) {
    constexpr int shakes = 6;
    constexpr double widest_rtol = 0.3;
    const NetworkInfo* network = rules_.network_of(program_);
    double rtol = plan_.tolerance.rtol;
    if (!network || !network->has_derived_switches || rtol == 0 || plan_.twin_must_be_first ||
        std::ranges::none_of(actual, is_inexact(kind)))
      return;
    while (10 * rtol < widest_rtol && is_off(*subject_, kind, 10 * rtol)) rtol *= 10;
    for (int seed = 1; seed <= shakes; ++seed) {
      if (!is_off_when_shaken(seed, kind, rtol)) continue;
      // The seed 0 changes nothing. A twin that is off even then, as with a NaN, excuses nothing.
      if (is_off_when_shaken(0, kind, rtol)) return;
      for (Observations* side : {&expected, &actual}) std::erase_if(*side, is_among({kind}));
      ++stats.unspecified;
      return;
    }
  }

  bool is_off_when_shaken(int seed, const std::string& kind, double rtol) {
    std::vector<Operation> lines = plan_.twin;
    Statement shake = network_line("renew");
    shake.set("shaken", std::to_string(seed));
    lines.emplace(lines.begin() + (lines.front().keyword() == "configure" ? 1 : 0), 0, shake);
    const auto shaken = build();
    const bool has_run = std::ranges::all_of(lines, [&](const Operation& line) {
      ++progress_->heartbeat;
      return take_step(*shaken, &line).outcome == Outcome::done;
    });
    const bool has_moved = has_run && is_off(*shaken, kind, rtol);
    take_step(*shaken, nullptr);
    return has_moved;
  }

  void note_lost_toggles(Observations& observations) {
    if (is_among(plan_.unchecked)({"output", "", ""})) return;
    for (const auto& [toggle, without, reordered] : plan_.rivals) {
      if (has_outputs_of(without) != true || has_outputs_of(reordered) != false) continue;
      observations.push_back({"lost", "toggle " + toggle,
                              toggle + " had no effect, though it has one in another order. If "
                                       "that is meant, name it in the other toggle's `overrides`"});
    }
  }

  /// Returns the twin's last step if it fails to close.
  std::optional<Step> close_twin() {
    if (!open_twin_) return std::nullopt;
    Step closed = take_step(*std::exchange(open_twin_, nullptr), nullptr);
    open_lines_.clear();
    return closed.outcome == Outcome::threw ? std::optional(std::move(closed)) : std::nullopt;
  }

  /// A network's twin stays open until close_twin(), because each twin of a training loop goes on
  /// from the one before.
  Twin run_twin(const std::vector<Operation>& lines, bool condenses = false) {
    std::string key = format({program_.modules, lines, {}, program_.network}) +
                      std::to_string(rules_.ranks_of(program_)) +
                      (rules_.ranks_share_inputs(program_) ? " alike" : "") +
                      (condenses ? " condensed" : "");
    if (const Twin* found = options_.twins ? options_.twins->find(key) : nullptr) return *found;
    const auto [end, next] = std::ranges::mismatch(open_lines_, lines);
    if (end != open_lines_.end() || next == lines.end()) close_twin();
    if (!open_twin_) open_twin_ = build();
    Twin twin{.is_condensed = condenses};
    for (const Operation& line : std::span(lines).subspan(open_lines_.size())) {
      twin.step = take_step(*open_twin_, &line);
      ++progress_->heartbeat;
      // A twin that lacks one of its toggles gives no expected result.
      if (twin.step.outcome == Outcome::refused && program_.family() == Family::network)
        twin.step.outcome = Outcome::threw;
      if (twin.step.outcome == Outcome::threw) break;
    }
    open_lines_ = lines;
    if (twin.step.outcome == Outcome::done) twin.tensors = open_twin_->take_tensors(condenses);
    if (twin.step.outcome != Outcome::done || program_.family() != Family::network) {
      if (auto failed = close_twin()) twin = {std::move(*failed)};
    }
    if (options_.twins) options_.twins->add(std::move(key), twin);
    return twin;
  }

  const Program& program_;
  const Rules& rules_;
  const RunOptions& options_;
  std::unique_ptr<Oracle> oracle_;
  StatementLibrary* library_ = nullptr;
  Progress* progress_ = nullptr;
  /// For each line that has a twin, the twin's lines and its last step.
  std::vector<std::pair<std::vector<Operation>, Twin>> twins_;
  /// The latest twin, and the lines that it has performed.
  std::unique_ptr<StatementSubject> open_twin_;
  std::vector<Operation> open_lines_;
  /// Null while the model runs alone.
  std::unique_ptr<StatementSubject> subject_;
  /// The present line's plan and twin, and the kinds of observation that a known bug excuses.
  Plan plan_;
  Twin twin_;
  std::vector<std::string> excused_;
  /// A loop has met an excuse for `train`. Its steps would carry the difference into every result.
  bool is_cut_short_ = false;
};

}  // namespace

std::unique_ptr<Lockstep> make_statement_lockstep(const Program& program, const Rules& rules,
                                                  const RunOptions& options) {
  return std::make_unique<StatementLockstep>(program, rules, options);
}

}  // namespace hookproof
