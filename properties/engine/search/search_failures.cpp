// How a Search turns failures into findings.
#include <algorithm>
#include <utility>

#include "model/text/format.h"
#include "properties/engine/run/avoid.h"
#include "properties/engine/search/search.h"
#include "properties/engine/shrink/pattern.h"

namespace hookproof {
namespace {

/// Whether `rest` is only a start of the program that failed, and ends before the failure. For a
/// network that is common, and a second run would take as long as the first.
bool has_just_passed(const Program& rest, const Finding& found) {
  const auto& lines = rest.operations;
  return rest.family() == Family::network && lines.size() <= found.failure.step &&
         std::equal(lines.begin(), lines.end(), found.program.operations.begin());
}

}  // namespace

/// A failure is never dismissed for looking like an earlier one. The program runs again without the
/// operations that earlier findings need, and whatever fails then is something else.
bool Search::account_for(const Finding& found, bool was_excused, const ProgramLog& history) {
  if (const Program* pattern =
          explanation(up_to_failure(found.program, found.failure, worker_.rules()), found)) {
    blame(*pattern, found.failure);
    return true;
  }
  // The worker's own history changes with the next program that it runs.
  const ProgramLog before = history;  // NOLINT(performance-unnecessary-copy-initialization)
  return is_accepted_as_it_is(found) || recurs_from_another_network(found) ||
         (investigate(found, was_excused, before) && goes_on());
}

void Search::note_run(const Program& program, const Verdict& verdict) {
  counts_.run_stats.merge(verdict.run_stats);
  if (verdict.failure) ++result_.failures;
  note_refusals(program, verdict);
  if (cell_ && verdict.run_stats.unspecified > 0)
    learn({.kind = Update::Kind::cell_has_gap, .index = *cell_});
  if (verdict.run_stats.excused > 0) note_assumed_causes(program);
}

void Search::examine(Program program, Verdict verdict) {
  for (;; verdict = run_within_limits(program, false)) {
    note_run(program, verdict);
    if (auto rest = compare(program, verdict)) {
      if (*rest == program || rest->operations.empty()) return;
      program = std::move(*rest);
      continue;
    }
    if (!verdict.failure || verdict.known) return;

    await_turn();
    const Finding found{program, *verdict.failure};
    const bool was_excused = verdict.run_stats.excused > 0;
    if (is_in_quick_pass_ || is_hang_for_later(found)) return put_off(found, was_excused);
    const std::size_t excuses = excused_.size();
    if (!account_for(found, was_excused, worker_.history())) return;
    if (excused_.size() > excuses) continue;
    for (const auto& cause : causes_)
      program = avoid(std::move(program), {&cause.first.program, 1});
    if (program == found.program || has_just_passed(program, found)) return;
  }
}

void Search::note_refusals(const Program& program, const Verdict& verdict) {
  // A reason may hold an address or a count, and then no two are alike.
  constexpr std::size_t most_refusals = 100;
  for (const auto& [step, reason] : verdict.refusals) {
    const Statement& line = *program.operations[step].as<Statement>();
    // An architecture rejects many of its derived switches, and that says nothing of a toggle.
    if (line.is(NetworkLine::configure) &&
        worker_.rules().network_of(program)->has_derived_switches)
      continue;
    const std::string words = format_operation({}, program.operations[step]);
    const std::string text =
        "`" +
        (line.has("toggle")
             ? joined(std::vector{std::string(line.syntax().keyword), line["toggle"]}, " ")
             : words) +
        "`: " + reason;
    if (result_.refusals.size() < most_refusals && !result_.refusals.contains(text))
      learn({.kind = Update::Kind::refused, .text = text});
    // That Python cannot copy a lambda, or that a file does not fit, says nothing of a toggle.
    if (cell_ && (line.has("toggle") || words == "save"))
      learn({.kind = Update::Kind::cell_refused, .index = *cell_, .text = text});
  }
}

void Search::excuse_cause_of(const Finding& finding) {
  const auto* cause = plan_.upstream ? plan_.upstream->cause_of(finding, worker_.rules()) : nullptr;
  if (cause && !cause->excuses().empty() && !excused_.contains(cause->name))
    learn({.kind = Update::Kind::excused, .text = cause->name});
}

void Search::note_assumed_causes(const Program& program) {
  for (const auto& [name, excuses] : assumed_) {
    if (!result_.assumed_causes.contains(name) && meets(program, worker_.rules(), excuses))
      learn({.kind = Update::Kind::assumed, .text = name});
  }
}

void Search::meet(const Finding& found) {
  if (plan_.on_failure) plan_.on_failure(found);
  Finding met{up_to_failure(found.program, found.failure, worker_.rules()), found.failure};
  met.cpu_seconds = worker_.cpu_seconds() + jobs_.stats_of_others().cpu_seconds;
  learn({Update::Kind::met, std::move(met)});
}

void Search::put_off(Finding found, bool was_excused) {
  if (is_hang_for_later(found)) {
    blame(found.program, found.failure);
    if (has_hang_or_oom()) return;
    meet(found);
    // It is a finding at once, so that no job waits as long for another one.
    found.cut_short = true;
    return keep(std::move(found), Update::Kind::hang);
  }
  found.program = up_to_failure(found.program, found.failure, worker_.rules());
  const auto is_in_it = [&](const Finding& other) {
    return other.fails_like(found, Strictness::cause) && !is_worse(found.failure, other.failure) &&
           contains(found.program, other.program);
  };
  if (std::ranges::any_of(met_, is_in_it) || explanation(found.program, found)) return;
  meet(found);
  put_off_.push_back({std::move(found), was_excused, worker_.history()});
}

/// The shortest come first, because their findings explain most of the others. Hangs are the
/// slowest to shrink, and come last.
void Search::examine_put_off() {
  is_in_quick_pass_ = false;
  cell_.reset();
  std::ranges::stable_sort(put_off_, {}, [&](const PutOff& each) {
    return std::pair(is_hang_for_later(each.found), each.found.program.operations.size());
  });
  while (!put_off_.empty()) {
    const auto [found, was_excused, history] = std::move(put_off_.front());
    put_off_.pop_front();
    catch_up();
    if (is_hang_for_later(found)) {
      if (!result_.stopped || worker_.urgency() == Urgency::none) shrink_hang(found, history);
      continue;
    }
    const bool is_interrupted = worker_.urgency() == Urgency::now && !result_.findings.empty();
    if (result_.is_full || is_interrupted) continue;
    try {
      account_for(found, was_excused, history);
    } catch (const Stopped&) {
      result_.stopped = true;
      keep({.program = found.program,
            .failure = found.failure,
            .cut_short = true,
            .cpu_seconds = worker_.cpu_seconds()});
    }
  }
}

void Search::shrink_hang(Finding hang, const ProgramLog& history) {
  hang.cut_short = false;
  Finding shrunk = confirm(worker_, hang, shrink_finding(worker_, hang), history);
  shrunk.cpu_seconds += jobs_.stats_of_others().cpu_seconds;
  learn({Update::Kind::shrunk_hang, std::move(shrunk), hang.program});
}

void Search::blame(const Program& pattern, const Failure& failure) {
  if (!cell_) return;
  const auto known =
      std::ranges::find(causes_, pattern, [](auto& cause) { return cause.first.program; });
  learn({Update::Kind::cell_failed,
         {{}, failure},
         known == causes_.end() ? pattern : known->second,
         *cell_});
}

std::optional<Program> Search::compare(const Program& program, const Verdict& verdict) {
  if (!plan_.comparison) return std::nullopt;
  auto old = plan_.comparison->sort(worker_, program, verdict);
  if (!old) return std::nullopt;
  if (old->cause && verdict.failure) blame(*old->cause, *verdict.failure);
  return std::move(old->rest);
}

/// An undecided program counts too: shrinking could not get away from a pattern that it has.
const Program* Search::explanation(const Program& program, const Finding& like) const {
  for (std::size_t i = 0; i < causes_.size(); ++i) {
    const Program& pattern = causes_[i].first.program;
    if (may_explain(i, like) && look_for(pattern, program) != Containment::absent) return &pattern;
  }
  return nullptr;
}

/// A known bug of a network stands for every failure of its lines that is no worse.
bool Search::may_explain(std::size_t cause, const Finding& like) const {
  const bool is_on_a_network = like.program.family() == Family::network;
  if (is_on_a_network && is_worse(like.failure, causes_[cause].first.failure)) return false;
  return causes_[cause].first.fails_like(like, Strictness::cause) ||
         (cause < known_causes_ && is_on_a_network);
}

/// Whether there is nothing to add: the subject lacks a fault that was excused, or this is another
/// case of a finding that needs other programs before it.
bool Search::is_nothing_new(const Finding& found, bool was_excused) {
  const bool is_familiar = std::ranges::any_of(needing_others_, [&](const Finding& other) {
    return other.fails_like(found, Strictness::symptom);
  });
  try {
    if (is_familiar) return !worker_.run(found.program, {.fresh = true}).failure;
    return was_excused && !worker_.run(found.program, {.plain = true}).failure &&
           worker_.run(found.program).failure;
  } catch (const Stopped&) {
    return is_familiar;
  }
}

/// A subject's networks share their toggles, and shrinking one cause on each would use up the
/// budget. So the lines of an earlier finding are tried on this network first.
bool Search::recurs_from_another_network(const Finding& found) {
  const Program failing = up_to_failure(found.program, found.failure, worker_.rules());
  for (std::size_t i = 0; !failing.network.empty() && i < causes_.size(); ++i) {
    Program moved = causes_[i].first.program;
    const Program cause = causes_[i].second;
    if (std::exchange(moved.network, failing.network).empty() ||
        !supports(worker_.rules(), moved) || !contains(failing, moved) ||
        std::ranges::count(causes_, moved, [](auto& each) { return each.first.program; }) > 0) {
      continue;
    }
    const Verdict verdict = worker_.run(moved);
    if (!verdict.failure || verdict.known) continue;
    if (plan_.comparison && !plan_.comparison->differs(worker_, moved, *verdict.failure)) continue;
    Finding again{moved, *verdict.failure};
    again.cpu_seconds = worker_.cpu_seconds();
    // The same lines may fail for another reason on another architecture, so one more is reported.
    const auto is_alike = [&](const Finding& other) {
      return other.program.operations == moved.operations;
    };
    again.cpu_seconds_to_meet = time_of_meeting(found, again);
    const auto reported = std::ranges::count_if(result_.findings, is_alike) +
                          std::ranges::count_if(recognised_, is_alike);
    if (reported == 1) keep(again);
    learn({Update::Kind::pattern, again, cause});
    if (again.fails_like(found, Strictness::cause)) return true;
  }
  return false;
}

/// A brief plan's programs have one toggle and few lines, so an accepted cause is recognised in
/// them without shrinking. One program for each cause and toggle is kept.
bool Search::is_accepted_as_it_is(const Finding& found) {
  if (!plan_.is_brief() || !plan_.upstream) return false;
  const UpstreamCause* cause = plan_.upstream->cause_of(found, worker_.rules());
  if (!cause || !cause->is_accepted) return false;
  Finding finding{up_to_failure(found.program, found.failure, worker_.rules()), found.failure};
  finding.cpu_seconds = worker_.cpu_seconds();
  const auto toggle_of = [](const Finding& each) {
    const auto is_enable = [](const Operation& line) { return line.keyword() == "enable"; };
    const auto& lines = each.program.operations;
    const auto last = std::find_if(lines.rbegin(), lines.rend(), is_enable);
    return last == lines.rend() ? "" : (*last->template as<Statement>())["toggle"];
  };
  const auto earlier = std::ranges::find_if(result_.findings, [&](const Finding& other) {
    return toggle_of(other) == toggle_of(finding) && !is_worse(finding.failure, other.failure) &&
           plan_.upstream->cause_of(other, worker_.rules()) == cause;
  });
  const bool is_first = earlier == result_.findings.end();
  learn({Update::Kind::pattern, finding, is_first ? finding.program : earlier->program});
  blame(finding.program, found.failure);
  if (is_first) keep(finding);
  return true;
}

/// Shrinks and confirms a failure. Returns false if it did not repeat by itself.
bool Search::investigate(const Finding& found, bool was_excused, const ProgramLog& history) {
  if (is_nothing_new(found, was_excused)) return false;
  meet(found);
  std::vector<Program> patterns;
  std::vector<Failure> milder;
  for (std::size_t i = 0; i < causes_.size(); ++i) {
    const Finding& cause = causes_[i].first;
    if (may_explain(i, found)) {
      patterns.push_back(cause.program);
    } else if (has_grown(found.failure, cause.failure.phrase) &&
               contains(found.program, cause.program)) {
      milder.push_back(cause.failure);
    }
  }
  // Avoid the earlier findings while shrinking, so that a rare fault does not turn into a common
  // one. If the result then still shrinks to an earlier finding, it is the same fault.
  const auto is_wanted = [&](const Program& program, const Failure& failure) {
    const auto is_milder = [&](const Failure& other) { return is_worse(failure, other); };
    return std::ranges::all_of(milder, is_milder) &&
           (!plan_.comparison || plan_.comparison->differs(worker_, program, failure));
  };
  const Finding apart = shrink_finding(worker_, found, patterns, is_wanted);
  const Finding shrunk = patterns.empty() ? apart : shrink_finding(worker_, apart, {}, is_wanted);
  catch_up();  // Another job may have found the same fault meanwhile.
  const Program* pattern = explanation(shrunk.program, found);
  const auto earlier = std::ranges::find_if(causes_, [&](const auto& cause) {
    if (pattern) return cause.first.program == *pattern;
    return show_the_same_edits(cause.first, shrunk) &&
           !is_worse(shrunk.failure, cause.first.failure);
  });
  if (earlier != causes_.end()) {
    const Program cause = earlier->second;
    learn({Update::Kind::pattern, apart, cause});
    blame(cause, found.failure);
    return true;
  }
  Finding finding = confirm(worker_, found, shrunk, history);
  const auto as_new =
      plan_.comparison ? plan_.comparison->confirm_as_new(worker_, finding) : finding;
  if (as_new) finding = *as_new;
  blame(finding.program, found.failure);
  if (!as_new) return false;
  const bool repeats_alone = !finding.flaky && finding.program.earlier.empty();
  learn({repeats_alone ? Update::Kind::pattern : Update::Kind::unrepeatable, finding,
         finding.program});
  finding.cpu_seconds_to_meet = time_of_meeting(found, finding);
  keep(finding);
  excuse_cause_of(finding);
  return repeats_alone;
}

std::optional<double> Search::time_of_meeting(const Finding& found, const Finding& shrunk) const {
  const Program failing = up_to_failure(found.program, found.failure, worker_.rules());
  const auto first = std::ranges::find_if(met_, [&](const Finding& met) {
    return met.program == failing ||
           (met.fails_like(shrunk, Strictness::cause) && contains(met.program, shrunk.program));
  });
  return first == met_.end() ? std::nullopt : std::optional(first->cpu_seconds);
}

void Search::keep(Finding finding, Update::Kind kind) {
  finding.cpu_seconds += jobs_.stats_of_others().cpu_seconds;
  if (is_hang_for_later(finding)) put_off_.push_back({finding, false, worker_.history()});
  learn({kind, std::move(finding)});
}

}  // namespace hookproof
