#include "properties/engine/search/search.h"

#include <algorithm>
#include <utility>

#include "properties/engine/generate/generate.h"
#include "properties/engine/generate/table.h"
#include "properties/engine/run/avoid.h"
#include "properties/engine/shrink/pattern.h"
#include "properties/engine/shrink/rewrite.h"

namespace hookproof {
namespace {

/// Whether two failures that no single program shows look like one fault.
bool look_alike(const Failure& a, const Failure& b) {
  const auto first_line = [](const Step& step) {
    return step.message.substr(0, step.message.find('\n'));
  };
  return a.law == b.law && a.actual.outcome == b.actual.outcome &&
         first_line(a.actual) == first_line(b.actual);
}

}  // namespace

Program closing_program(const Rules& rules) {
  if (!rules.networks().empty() && !has_probes(rules)) {
    const NetworkInfo& network = rules.networks().front();
    return {{}, {{0, network_line("run", {network.calls.front().name})}}, {}, network.name};
  }
  const std::vector<Module> modules{{"root", std::nullopt}};
  if (has_probes(rules)) return {modules, {{0, Call{}}}};
  if (rules.knows("backward")) return {{}, {{0, Statement("backward", {"x"})}}};
  return {modules, {{0, Statement("run")}}};
}

Search::Search(Worker& worker, SearchPlan plan, GoOn go_on)
    : worker_(worker), plan_(std::move(plan)), go_on_(std::move(go_on)) {
  if (plan_.profiles.empty()) plan_.profiles = profiles_for(worker.rules());
  if (!plan_.known) return;
  for (const Finding& bug : plan_.known->by_pattern()) {
    patterns_for(bug).push_back(bug.program);
    causes_.emplace_back(bug, bug.program);
  }
}

SearchResult Search::run() && {
  const Sequence random = [this](std::size_t index) {
    const Profile profile = profile_at(index, plan_.profiles);
    return avoiding_known_bugs({generate(plan_.seed, index, profile, worker_.rules()), profile});
  };
  const Sequence& sequence = plan_.sequence ? plan_.sequence : random;
  try {
    const NetworkInfo* network = worker_.rules().network();
    if (network) fill_table(*network);
    if (runs_batches()) worker_.feed(sequence);
    while (has_budget() && take_next(sequence)) {
    }
    look_for_late_failure();
    for (Finding& finding : result_.findings) {
      if (!finding.is_hang_or_oom() || plan_.shrinks_hangs_at_once) continue;
      finding.cut_short = false;
      finding = confirm(worker_, finding, shrink_finding(worker_, finding), log_before_hang_);
    }
  } catch (const Stopped&) {
    result_.stopped = true;
  } catch (const EnvironmentError& error) {
    if (result_.findings.empty()) throw;
    result_.broken = error.what();
  }
  return std::move(result_);
}

void Search::fill_table(const NetworkInfo& network) {
  const std::size_t size = network.toggles.size();
  for (std::size_t i = 0; i < size * size; ++i) {
    const bool is_excluded =
        network.are_exclusive(network.toggles[i / size], network.toggles[i % size]);
    result_.table.push_back({i / size, i % size, 0, is_excluded});
  }
  std::vector<TableProgram> programs = table_programs(network);
  const auto cell_of = [&](const TableProgram& p) {
    return &result_.table[p.first * size + p.second];
  };
  for (const TableProgram& each : programs)
    cell_of(each)->programs_left += each.is_required ? 1 : 0;
  result_.table_programs_left = programs.size();
  for (auto each = programs.begin(); each != programs.end() && has_budget(); ++each) {
    cell_ = cell_of(*each);
    GeneratedProgram drawn{avoid(std::move(each->program), hangs_or_ooms_), Profile::network};
    Verdict verdict = run_within_limits(drawn.program, false);
    if (each->is_required && verdict.run_stats.refused_enables > 0) cell_->was_refused = true;
    if (verdict.failure && verdict.known) {
      blame(plan_.known->entries()[*verdict.known].main().source.program, *verdict.failure);
      drawn = avoiding_known_bugs(std::move(drawn));
      verdict = run_within_limits(drawn.program, false);
    }
    conclude(drawn, std::move(verdict));
    std::exchange(cell_, nullptr)->programs_left -= each->is_required ? 1 : 0;
    --result_.table_programs_left;
  }
}

void Search::blame(const Program& pattern, const Failure& failure) {
  if (!cell_) return;
  const auto known =
      std::ranges::find(causes_, pattern, [](auto& cause) { return cause.first.program; });
  cell_->causes.push_back(
      {known == causes_.end() ? pattern : known->second, failure.symptom != Symptom::worded});
}

/// A network's programs are slow enough to be sent one by one, and some need a new process.
bool Search::runs_batches() const {
  return plan_.programs && !worker_.rules().network() && !plan_.comparison;
}

bool Search::take_next(const Sequence& sequence) {
  Worker::Batch batch;
  if (runs_batches())
    batch = worker_.run_batch(result_.programs, plan_.programs.value_or(0), wait());
  result_.merge(batch.passed);
  if (batch.stopped) throw Stopped();
  if (batch.passed.programs > 0 && !batch.verdict) return true;
  auto drawn = sequence(result_.programs);
  if (!drawn) return false;
  conclude(*drawn,
           batch.verdict ? std::move(*batch.verdict) : run_within_limits(drawn->program, false));
  return true;
}

void Search::look_for_late_failure() {
  if (!worker_.is_used() || !result_.findings.empty()) return;
  const Program program = closing_program(worker_.rules());
  try {
    Verdict verdict = worker_.run(program, {.collected = true});
    verdict.run_stats = {};
    examine(program, std::move(verdict));
  } catch (const Stopped&) {
    result_.stopped = true;
  }
}

bool Search::has_budget() const {
  return result_.findings.size() < max_findings && go_on_(result_) &&
         (!plan_.programs || result_.programs < *plan_.programs);
}

GeneratedProgram Search::avoiding_known_bugs(GeneratedProgram drawn) const {
  const bool knows = plan_.known && !plan_.known->entries().empty();
  if (!knows && hangs_or_ooms_.empty()) return drawn;
  Program program =
      knows ? plan_.known->avoid_known_bugs(drawn.program, worker_.rules()) : drawn.program;
  drawn.was_cut_short = program != drawn.program;
  drawn.operations_lost =
      drawn.was_cut_short ? ids_in(drawn.program).size() - ids_in(program).size() : 0;
  drawn.program = avoid(std::move(program), hangs_or_ooms_);
  return drawn;
}

Signals Search::take(GeneratedProgram& drawn) {
  Verdict verdict = run_within_limits(drawn.program, true);
  Signals signals = verdict.failure ? Signals{} : std::move(verdict.signals);
  conclude(drawn, std::move(verdict));
  return signals;
}

void Search::recognise(const Finding& finding) { recognise_as(finding, finding.program); }

void Search::recognise_as(const Finding& pattern, const Program& cause) {
  if (!pattern.program.earlier.empty()) return needing_others_.push_back(pattern.failure);
  causes_.emplace_back(pattern, cause);
  patterns_for(pattern).push_back(pattern.program);
  if (pattern.is_hang_or_oom()) hangs_or_ooms_.push_back(pattern.program);
}

bool Search::has_hang_or_oom() const {
  return !plan_.shrinks_hangs_at_once &&
         std::ranges::any_of(result_.findings, &Finding::is_hang_or_oom);
}

Worker::Wait Search::wait() const {
  return has_hang_or_oom() ? Worker::Wait::hasty : Worker::Wait::full;
}

/// Takes out of the program what would go over a limit.
Verdict Search::run_within_limits(Program& program, bool with_signals) {
  for (int tries = 2; tries > 0; --tries) {
    try {
      if (plan_.comparison) plan_.comparison->begin(worker_, program);
      return worker_.run(program, {.wait = wait(), .with_signals = with_signals});
    } catch (const LimitError&) {
      program = avoid(std::move(program), worker_.rules(), {});
    }
  }
  return {};
}

void Search::conclude(const GeneratedProgram& drawn, Verdict verdict) {
  result_.count(drawn, verdict.known.has_value());
  examine(drawn.program, std::move(verdict));
}

/// A failure is never dismissed for looking like an earlier one. The program runs again without the
/// operations that earlier findings need, and whatever fails then is something else.
void Search::examine(Program program, Verdict verdict) {
  for (;; verdict = run_within_limits(program, false)) {
    result_.run_stats.merge(verdict.run_stats);
    if (verdict.failure) ++result_.failures;
    if (auto rest = compare(program, verdict)) {
      if (*rest == program || rest->operations.empty()) return;
      program = std::move(*rest);
      continue;
    }
    if (!verdict.failure || verdict.known) return;

    const Finding found{program, *verdict.failure};
    if (found.is_hang_or_oom() && !plan_.shrinks_hangs_at_once) return put_off(found);
    if (const Program* pattern = explanation(up_to_failure(program, found.failure), found)) {
      blame(*pattern, found.failure);
    } else if (!recurs_from_another_network(found) &&
               (!investigate(found, verdict.run_stats.excused > 0) || !has_budget())) {
      return;
    }
    for (const auto& [law, patterns] : patterns_) {
      program = avoid(std::move(program), patterns);
    }
    if (program == found.program) return;
  }
}

void Search::put_off(const Finding& hang) {
  blame(hang.program, hang.failure);
  if (has_hang_or_oom()) return;
  if (plan_.on_failure) plan_.on_failure(hang);
  log_before_hang_ = worker_.history();
  result_.findings.push_back(hang);
  result_.findings.back().cut_short = true;  // Until it has been shrunk.
}

std::optional<Program> Search::compare(const Program& program, const Verdict& verdict) {
  if (!plan_.comparison) return std::nullopt;
  auto old = plan_.comparison->sort(worker_, program, verdict.failure);
  if (!old) return std::nullopt;
  if (old->cause && verdict.failure) blame(*old->cause, *verdict.failure);
  return std::move(old->rest);
}

/// On a network, the law that one cause breaks depends on what else is on.
std::vector<Program>& Search::patterns_for(const Finding& like) {
  return patterns_[like.program.family() == Family::network ? Law::safe : like.law()];
}

/// An undecided program counts too: shrinking could not get away from a pattern that it has.
const Program* Search::explanation(const Program& program, const Finding& like) {
  const std::vector<Program>& patterns = patterns_for(like);
  const auto found = std::ranges::find_if(patterns, [&](const Program& pattern) {
    return look_for(pattern, program) != Containment::absent;
  });
  return found == patterns.end() ? nullptr : &*found;
}

/// Whether there is nothing to add: the subject lacks a fault that was excused, or this is another
/// case of a finding that needs other programs before it.
bool Search::is_nothing_new(const Finding& found, bool was_excused) {
  const bool is_familiar = std::ranges::any_of(
      needing_others_, [&](const Failure& other) { return look_alike(other, found.failure); });
  try {
    if (is_familiar) return !worker_.run(found.program, {.fresh = true}).failure;
    return was_excused && !worker_.run(found.program, {.plain = true}).failure &&
           worker_.run(found.program).failure;
  } catch (const Stopped&) {
    return is_familiar;
  }
}

/// Shipped networks share their toggles, and shrinking one cause on each would use up the budget.
/// So the lines of an earlier finding are tried on this network first.
bool Search::recurs_from_another_network(const Finding& found) {
  const Program failing = up_to_failure(found.program, found.failure);
  for (std::size_t i = 0; !failing.network.empty() && i < causes_.size(); ++i) {
    Program moved = causes_[i].first.program;
    const Program cause = causes_[i].second;
    if (std::exchange(moved.network, failing.network).empty() ||
        !supports(worker_.rules(), moved) || !contains(failing, moved)) {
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
    if (std::ranges::count_if(result_.findings, is_alike) == 1) keep(again);
    recognise_as(again, cause);
    return true;
  }
  return false;
}

/// Shrinks and confirms a failure. Returns false if it did not repeat by itself.
bool Search::investigate(const Finding& found, bool was_excused) {
  const ProgramLog history = worker_.history();
  if (is_nothing_new(found, was_excused)) return false;
  if (plan_.on_failure) plan_.on_failure(found);
  const auto& patterns = patterns_for(found);
  // Avoid the earlier findings while shrinking, so that a rare fault does not turn into a common
  // one. If the result then still shrinks to an earlier finding, it is the same fault.
  const auto is_wanted = [this](const Program& program, const Failure& failure) {
    return !plan_.comparison || plan_.comparison->differs(worker_, program, failure);
  };
  const Finding apart = shrink_finding(worker_, found, patterns, is_wanted);
  const Finding shrunk = patterns.empty() ? apart : shrink_finding(worker_, apart, {}, is_wanted);
  const Program* pattern = explanation(shrunk.program, found);
  const auto earlier = std::ranges::find_if(causes_, [&](const auto& cause) {
    return pattern ? cause.first.program == *pattern : have_one_cause(cause.first, shrunk);
  });
  if (earlier != causes_.end()) {
    const Program cause = earlier->second;
    recognise_as(apart, cause);
    blame(cause, found.failure);
    return true;
  }
  Finding finding = confirm(worker_, found, shrunk, history);
  const auto as_new =
      plan_.comparison ? plan_.comparison->confirm_as_new(worker_, finding) : finding;
  if (as_new) finding = *as_new;
  blame(finding.program, found.failure);
  if (!as_new) return false;
  if (finding.flaky) {
    needing_others_.push_back(finding.failure);
  } else {
    recognise(finding);
  }
  keep(finding);
  return !finding.flaky && finding.program.earlier.empty();
}

void Search::keep(const Finding& finding) {
  auto& findings = result_.findings;
  const auto same_law = [&](const Finding& other) { return other.law() == finding.law(); };
  if (finding.flaky && std::ranges::any_of(findings, same_law)) return;
  std::erase_if(findings, [&](const Finding& other) {
    return (same_law(other) || finding.program.family() == Family::network) &&
           !other.is_hang_or_oom() && other.program.earlier.empty() &&
           finding.program.earlier.empty() && contains(other.program, finding.program);
  });
  findings.push_back(finding);
  if (plan_.on_finding) plan_.on_finding(finding);
}

}  // namespace hookproof
