#include "properties/engine/search/search.h"

#include <algorithm>
#include <utility>

#include "properties/engine/generate/generate.h"
#include "properties/engine/run/avoid.h"
#include "properties/engine/shrink/pattern.h"
#include "properties/engine/shrink/rewrite.h"

namespace hookproof {
namespace {

/// A job claims this many programs of probe hooks at a time, because each takes so little time.
constexpr std::size_t probe_programs_in_a_claim = 64;

/// Returns the smallest program that a subject can run. It goes last, to show any damage that the
/// program before it left behind.
Program closing_program(const Rules& rules) {
  if (has_probes(rules)) return {{{"root", std::nullopt}}, {{0, Call{}}}};
  if (rules.networks().empty()) return {{}, {{0, Statement("backward", {"x"})}}};
  const NetworkInfo& network = rules.networks().front();
  return {{}, {{0, network_line("run", {network.calls.front().name})}}, {}, network.name};
}

}  // namespace

std::size_t findings_limit(const Rules& rules, std::span<const Profile> profiles) {
  const auto has_many = [&](Profile profile) { return networks_in(profile, rules).size() > 1; };
  return std::ranges::any_of(profiles, has_many) ? 5 * max_findings : max_findings;
}

Search::Search(Worker& worker, SearchPlan plan, GoOn go_on)
    : worker_(worker), plan_(std::move(plan)), go_on_(std::move(go_on)), jobs_(worker, plan_.jobs) {
  if (plan_.profiles.empty()) plan_.profiles = profiles_for(worker.rules());
  if (!plan_.known) return;
  for (const Finding& bug : plan_.known->by_pattern()) causes_.emplace_back(bug, bug.program);
  known_causes_ = causes_.size();
  if (!plan_.upstream || !plan_.assumes_upstream) return;
  assumed_ = plan_.upstream->general_excuses();
  apply_excuses();
}

SearchResult Search::run() && {
  const Sequence random = [this](std::size_t index) {
    const Profile profile = profile_at(index, plan_.profiles);
    return avoiding_known_bugs({networks_ ? networks_->program(index)
                                          : generate(plan_.seed, index, profile, worker_.rules()),
                                profile});
  };
  if (plan_.profiles.size() == 1 && family_of(plan_.profiles.front()) == Family::network)
    networks_.emplace(plan_.profiles.front(), worker_.rules(), plan_.seed, plan_.extent);
  if (const NetworkInfo* network = worker_.rules().network()) make_table(*network);
  if (networks_) {
    result_.minimum_left = static_cast<std::size_t>(
        std::ranges::count_if(networks_->up_to_minimum(), &NetworkPlan::Row::is_minimum));
  }
  try {
    // Only a worker's start has a deadline, so this shows first that the subject can be forked.
    if (!jobs_.is_alone()) worker_.start();
  } catch (const Stopped&) {
    result_.stopped = true;
    return std::move(result_);
  }
  jobs_.run([&] { work(plan_.sequence ? plan_.sequence : random); });
  jobs_.join([this] {
    catch_up();
    go_on_(result_);  // It shows the progress.
    if (result_.is_full && !has_hang_or_oom()) jobs_.call_off();
  });
  catch_up();
  if (result_.broken.empty()) result_.broken = jobs_.loss();
  if (!result_.broken.empty() && result_.findings.empty()) throw EnvironmentError(result_.broken);
  return std::move(result_);
}

void Search::make_table(const NetworkInfo& network) {
  const std::size_t size = network.toggles.size();
  for (std::size_t i = 0; i < size * size; ++i) {
    const bool is_excluded =
        network.are_exclusive(network.toggles[i / size], network.toggles[i % size]);
    result_.table.push_back({i / size, i % size, 0, is_excluded});
  }
  for (std::size_t row = 0; row < table().size(); ++row) {
    if (table()[row].is_required) ++result_.table[cell_of(table()[row])].programs_left;
  }
  result_.table_programs_left = table().size();
}

void Search::work(const Sequence& sequence) {
  if (plan_.comparison) plan_.comparison->use_for_job(jobs_.own());
  is_in_quick_pass_ = plan_.extent == NetworkPlan::Extent::quick && plan_.most_findings > 1;
  try {
    try {
      if (runs_batches()) worker_.feed(sequence);
      for (catch_up(); goes_on() && take_next(sequence); catch_up()) jobs_.stand_at(next_);
      jobs_.stand_past_programs();
      if (plan_.keeps_order) jobs_.await_turn();
      catch_up();
      look_for_late_failure();
    } catch (const Stopped&) {
      result_.stopped = true;
    }
    jobs_.stand_past_programs();
    examine_put_off();
  } catch (const EnvironmentError& error) {
    learn({.kind = Update::Kind::broken, .text = error.what()});
  }
  catch_up();
}

/// A network's programs are slow enough to be sent one by one, and some need a new process.
bool Search::runs_batches() const { return plan_.programs && !networks_ && !plan_.comparison; }

bool Search::take_next(const Sequence& sequence) {
  if (networks_) {
    if (next_ == claimed_end_) std::tie(next_, claimed_end_) = jobs_.claim(1);
    jobs_.stand_at(next_);
    return take_row(next_++, sequence);
  }
  if (next_ == claimed_end_) {
    const bool are_quick = family_of(plan_.profiles.front()) == Family::hooks;
    std::tie(next_, claimed_end_) = jobs_.claim(are_quick ? probe_programs_in_a_claim : 1);
    claimed_end_ = std::min(claimed_end_, plan_.programs.value_or(claimed_end_));
    if (next_ >= claimed_end_) return false;
  }
  Worker::Batch batch;
  if (runs_batches()) batch = worker_.run_batch(next_, claimed_end_, wait());
  counts_.merge(batch.passed);
  next_ += batch.passed.programs;
  if (batch.stopped) throw Stopped();
  if (batch.passed.programs > 0 && !batch.verdict) return true;
  jobs_.stand_at(next_);
  auto drawn = sequence(next_++);
  if (!drawn) return false;
  conclude(*drawn,
           batch.verdict ? std::move(*batch.verdict) : run_within_limits(drawn->program, false));
  return true;
}

bool Search::take_row(std::size_t row, const Sequence& sequence) {
  const NetworkPlan& networks = *networks_;  // NOLINT: the caller has checked that it is set.
  if (networks.ends_before(row)) return false;
  const auto planned = networks.up_to_minimum();
  const bool is_past_programs = plan_.programs && row >= *plan_.programs;
  if (is_past_programs && row >= planned.size()) return false;
  const bool is_minimum = row < planned.size() && planned[row].is_minimum;
  if (row < planned.size() && !is_minimum && (is_past_programs || plan_.is_time_up())) return true;
  if (is_past_programs) {
    await_turn();
    if (!plan_.must_go_on(result_)) return false;
  }
  if (row < table().size()) {
    if (!take_from_table(table()[row])) return false;
  } else if (auto drawn = sequence(row)) {
    conclude(*drawn, run_within_limits(drawn->program, false));
  }
  if (is_minimum || row < table().size()) learn({.kind = Update::Kind::row_done, .index = row});
  return true;
}

bool Search::take_from_table(const NetworkPlan::Row& row) {
  if (row.stack.empty()) cell_ = cell_of(row);
  Program program = avoid(row.program(), hangs_or_ooms_);
  // A cell shows the user's own known bugs, but not those that a probe alone would cause.
  if (plan_.known) program = avoid(std::move(program), worker_.rules(), plan_.known->assumed());
  GeneratedProgram drawn{std::move(program), Profile::network};
  Verdict verdict = run_within_limits(drawn.program, false);
  const RunStats& stats = verdict.run_stats;
  const bool has_run_whole = !verdict.failure && verdict.refusals.empty() &&
                             stats.unspecified + stats.lost + stats.excused == 0 &&
                             drawn.program == row.program();
  if (verdict.failure && verdict.known) {
    await_turn();
    blame(plan_.known->entries()[*verdict.known].main().source.program, *verdict.failure);
    drawn = avoiding_known_bugs(std::move(drawn));
    verdict = run_within_limits(drawn.program, false);
  }
  conclude(drawn, std::move(verdict));
  cell_.reset();
  // A line that one toggle of a group refuses or breaks has not been tried for the others.
  return has_run_whole || std::ranges::all_of(row.apart(), [&](const NetworkPlan::Row& own) {
           return goes_on() && take_from_table(own);
         });
}

void Search::await_turn() {
  if (jobs_.is_alone()) return;
  if (plan_.keeps_order) jobs_.await_turn();
  catch_up();
  if (result_.is_full || !result_.broken.empty()) throw Stopped();
}

void Search::look_for_late_failure() {
  if (!worker_.is_used() || !result_.findings.empty() || !put_off_.empty() || plan_.is_brief())
    return;
  const Program program = closing_program(worker_.rules());
  cell_.reset();
  try {
    Verdict verdict = worker_.run(program, {.collected = true});
    verdict.run_stats = {};
    examine(program, std::move(verdict));
  } catch (const Stopped&) {
    result_.stopped = true;
  }
}

bool Search::goes_on() const {
  return !result_.is_full && result_.broken.empty() && !jobs_.is_called_off() && go_on_(result_);
}

bool Search::has_budget() const {
  return goes_on() && (!plan_.programs || result_.programs < *plan_.programs);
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
  const bool is_rejected =
      !verdict.refusals.empty() &&
      drawn.program.operations[verdict.refusals.front().step].keyword() == "configure";
  Signals signals = verdict.failure || is_rejected ? Signals{} : std::move(verdict.signals);
  conclude(drawn, std::move(verdict));
  catch_up();
  return signals;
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
  counts_.count(drawn, verdict.known.has_value());
  examine(drawn.program, std::move(verdict));
}

}  // namespace hookproof
