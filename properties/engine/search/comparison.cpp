#include "properties/engine/search/comparison.h"

#include <algorithm>

#include "properties/engine/shrink/pattern.h"
#include "properties/engine/shrink/shrink.h"

namespace hookproof {
namespace {

/// Shrinking old failures gets this many tries, and one more for every two programs. What is newly
/// broken matters more.
constexpr std::size_t first_tries = 100;
/// A failure that is the same in this many runs is taken to be certain. For any other, the earlier
/// version gets the larger number of chances to fail too.
constexpr int runs_to_be_certain = 4;
constexpr int runs_if_intermittent = 32;

bool is_same(const Program& program, const std::optional<Failure>& before, const Failure& now) {
  return before && !is_worse(now, *before) &&
         key_of(program, *before, Strictness::step) == key_of(program, now, Strictness::step);
}

const OldFailure* contained_in(const Program& program, const std::vector<OldFailure>& failures) {
  const auto found = std::ranges::find_if(failures, [&](const OldFailure& old) {
    return old.finding.program.earlier.empty() && contains(program, old.finding.program);
  });
  return found == failures.end() ? nullptr : &*found;
}

}  // namespace

std::optional<Failure> Comparison::earlier_failure(const Worker& worker, const Program& program) {
  auto verdict = earlier_.run(program, worker);
  return verdict ? std::move(verdict->failure) : std::nullopt;
}

std::vector<Finding> Comparison::compare_witnesses(Workers& workers) {
  std::vector<Finding> different;
  for (const KnownList::Entry& entry : known_.entries()) {
    for (const Witness& witness : entry.witnesses) {
      if (witness.status == WitnessStatus::unsupported) continue;
      const Program& program = witness.source.program;
      const auto verdict =
          earlier_.run(program, workers.of(program.family()), wait_for(witness.source));
      const std::optional<Failure> before = verdict ? verdict->failure : std::nullopt;
      if (!witness.finding) {
        if (before) fixed_.push_back({{program, *before}, witness.file});
      } else if (!verdict || is_same(program, before, witness.finding->failure)) {
        in_both_.push_back({*witness.finding, witness.file});
      } else {
        different.push_back(*witness.finding);
      }
    }
  }
  std::vector<Finding> broken;
  for (const Finding& finding : different) {
    const auto confirmed = confirm_as_new(workers.of(finding.program.family()), finding);
    if (confirmed && std::ranges::count(broken, confirmed->program, &Finding::program) == 0)
      broken.push_back(*confirmed);
  }
  return broken;
}

bool Comparison::apply(const Update& update) {
  auto& failures = update.kind == Update::Kind::fixed ? fixed_ : in_both_;
  if (contained_in(update.finding.program, failures)) return false;
  failures.push_back({update.finding});
  if (!update.text.empty()) failures.back().known = update.text;
  return true;
}

void Comparison::learn(const Update& update) {
  if (apply(update)) unsent_.push_back(update);
}

bool Comparison::may_shrink_more(const Worker& worker) const {
  return tries_ < first_tries + programs_ / 2 && worker.urgency() == Urgency::none;
}

/// Whether the program passes now, and fails in the earlier version. If so, it sets `before`.
bool Comparison::is_fixed(Worker& worker, const Program& program, Failure& before) {
  ++tries_;
  if (program.operations.empty() || !supports(worker.rules(), program)) return false;
  const auto failure = earlier_failure(worker, program);
  try {
    if (!failure || worker.run(program).failure) return false;
  } catch (const LimitError&) {
    return false;
  }
  before = *failure;
  return true;
}

void Comparison::note_fix(Worker& worker, Finding before) {
  before.program = up_to_failure(before.program, before.failure, worker.rules());
  if (contained_in(before.program, fixed_) || !may_shrink_more(worker) || before.is_hang_or_oom())
    return;
  const auto still_is = [&](const Program& smaller) {
    return worker.urgency() == Urgency::none && is_fixed(worker, smaller, before.failure);
  };
  before.program = shrink(before.program, still_is, worker.rules().network_of(before.program));
  // A fault that comes and goes in both versions is not fixed.
  for (int run = 0; run < runs_to_be_certain; ++run) {
    if (!is_fixed(worker, before.program, before.failure)) return;
  }
  learn({Update::Kind::fixed, std::move(before)});
}

Comparison::NothingNew Comparison::past_old_failures(Program program,
                                                     const Program& failing) const {
  const OldFailure* cause = contained_in(failing, in_both_);
  if (!cause) return {std::move(program), failing};
  return {avoid(std::move(program), {&cause->finding.program, 1}), cause->finding.program};
}

std::optional<Comparison::NothingNew> Comparison::sort_old(Worker& worker, const Finding& found,
                                                           bool ran_before) {
  const Program& program = found.program;
  const Program failing = up_to_failure(program, found.failure, worker.rules());
  if (contained_in(failing, in_both_)) return past_old_failures(program, failing);
  Program rest = known_.avoid_known_bugs(program, worker.rules());
  if (known_.avoid_known_bugs(failing, worker.rules()) != failing)
    return NothingNew{std::move(rest), failing};
  if (!ran_before) return std::nullopt;
  if (!may_shrink_more(worker) || found.is_hang_or_oom()) {
    if (in_both_.empty()) learn({Update::Kind::failing_in_both, {failing, found.failure}});
    return NothingNew{program, failing};
  }
  const auto in_both = [&](const Program& smaller, const Failure& now) {
    ++tries_;
    return !differs(worker, smaller, now);
  };
  learn({Update::Kind::failing_in_both, shrink_finding(worker, found, {}, in_both)});
  return past_old_failures(program, failing);
}

std::optional<Comparison::NothingNew> Comparison::sort(Worker& worker, const Program& program,
                                                       const Verdict& present) {
  ++programs_;
  const std::optional<Failure>& failure = present.failure;
  const std::optional<Verdict> verdict = earlier_.run(program, worker);
  const std::optional<Failure> before = verdict ? verdict->failure : std::nullopt;
  if (before && (!failure || before->step < failure->step)) note_fix(worker, {program, *before});
  const auto is_new = [&](const Refusal& refusal) {
    // Refusing a line that used to fail is one way to fix it.
    return verdict && !(before && before->step <= refusal.step) &&
           std::ranges::count(verdict->refusals, refusal.step, &Refusal::step) == 0;
  };
  const auto refusal = std::ranges::find_if(present.refusals, is_new);
  if (!failure && refusal != present.refusals.end())
    return NothingNew{insisting(program, *refusal)};
  if (!failure) return NothingNew{program};
  const Program failing = up_to_failure(program, *failure, worker.rules());
  // Where the earlier version lacks a feature, only the known bugs say what is old.
  if (!verdict || is_same(program, before, *failure))
    return sort_old(worker, {program, *failure}, verdict.has_value());
  // A fix lets a program get further, where it may meet another old bug.
  const bool is_past_a_fix =
      before && before->step <= failure->step && contained_in(failing, fixed_);
  if (is_past_a_fix && contained_in(failing, in_both_)) return past_old_failures(program, failing);
  return std::nullopt;
}

bool Comparison::differs(const Worker& worker, const Program& program, const Failure& failure) {
  return !is_same(program, earlier_failure(worker, program), failure);
}

bool Comparison::is_intermittent_in_both(Worker& worker, const Finding& finding) {
  bool is_certain = !finding.flaky;
  for (int run = 1; run < runs_to_be_certain && is_certain; ++run)
    is_certain = is_same(finding.program, worker.run(finding.program).failure, finding.failure);
  for (int run = 0; run < (is_certain ? runs_to_be_certain : runs_if_intermittent); ++run) {
    const auto before = earlier_failure(worker, finding.program);
    if (is_certain ? is_same(finding.program, before, finding.failure) : before.has_value())
      return true;
  }
  return false;
}

std::optional<Finding> Comparison::confirm_as_new(Worker& worker, const Finding& finding) {
  if (finding.is_hang_or_oom() || worker.urgency() == Urgency::now) return finding;
  const auto note_as_old = [&](const Finding& old) {
    const KnownList::Entry* entry = known_.entry_with(old.program);
    learn({.kind = Update::Kind::failing_in_both,
           .finding = old,
           .text = entry ? entry->main().file : ""});
    return std::nullopt;
  };
  if (is_intermittent_in_both(worker, finding)) return note_as_old(finding);
  std::optional<Failure> before = earlier_failure(worker, finding.program);
  if (!before || before->step > finding.failure.step) return finding;

  // Both fail, in different ways. That is no news if the program holds a bug that has been fixed,
  // and its present failure shrinks to one that both versions have.
  Finding alone = shrink_finding(worker, finding);
  if (differs(worker, alone.program, alone.failure)) return alone;
  const Program rest = avoid(finding.program, {&alone.program, 1});
  if (before->step < finding.failure.step) note_fix(worker, {finding.program, *before});
  const bool holds_a_fix = before->step < finding.failure.step ||
                           contained_in(finding.program, fixed_) || is_fixed(worker, rest, *before);
  if (!holds_a_fix) return finding;
  return note_as_old(alone);
}

}  // namespace hookproof
