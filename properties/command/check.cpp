#include <algorithm>
#include <filesystem>
#include <limits>

#include "properties/command/against.h"
#include "properties/command/interrupt.h"
#include "properties/command/invocation.h"
#include "properties/command/output.h"
#include "properties/command/sweep.h"
#include "properties/command/verbs.h"
#include "properties/engine/generate/exhaustive.h"
#include "properties/engine/worker/process.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

/// By default, a search with a budget in seconds uses every core. With an earlier version, each job
/// keeps two workers busy.
std::size_t most_jobs(const Options& options, std::size_t most_workers = cores()) {
  const std::size_t for_each_job = options.against || options.against_rev ? 2 : 1;
  const std::size_t usual = options.is_timed() ? most_workers / for_each_job : 1;
  return options.jobs.value_or(std::clamp<std::size_t>(usual, 1, Pool::most_jobs));
}

std::size_t jobs_for(const Options& options, const Worker& worker) {
  // Each job would take its own share of a GPU's memory.
  if (worker.device() == "cuda") return most_jobs(options, 1);
  return most_jobs(options, std::min(cores(), physical_megabytes() / (2 * worker.memory_limit())));
}

/// Profiles that are searched together, and their part of the budget.
struct Phase {
  std::vector<Profile> profiles;
  /// The fraction of the time budget that has passed when this phase ends.
  double until = 1;
  std::size_t programs = std::numeric_limits<std::size_t>::max();
  bool is_quick_pass = false;
};

/// Returns a quick pass for each profile that has several networks. A budget of programs has none,
/// because the order in which failures are shrunk would depend on the number of jobs.
std::vector<Phase> quick_passes(const Invocation& invocation) {
  constexpr double share_of_all = 0.4;
  const Options& options = invocation.options;
  std::vector<Phase> passes;
  if (options.programs || !options.is_timed() || invocation.comparison) return passes;
  for (const Profile profile : invocation.report.profiles) {
    if (profile == Profile::training || networks_in(profile, invocation.report.rules).size() < 2)
      continue;
    passes.push_back({.profiles = {profile}, .is_quick_pass = true});
  }
  for (std::size_t i = 0; i < passes.size(); ++i)
    passes[i].until =
        share_of_all * static_cast<double>(i + 1) / static_cast<double>(passes.size());
  return passes;
}

/// The probe-hook profiles share the first phase, and each other profile gets its own phase. The
/// probe hooks are cheapest, so they get most of a program budget. Of a time budget they get half,
/// or a sixth beside networks, whose programs each cost as much as a hundred of theirs.
std::vector<Phase> phases_of(const Report& report, const Options& options) {
  const std::vector<Profile>& profiles = report.profiles;
  const auto has_networks = [&](Profile profile) {
    return profile != Profile::training && !networks_in(profile, report.rules).empty();
  };
  const bool has_probes = family_of(profiles.front()) == Family::hooks;
  const double of_probes = !has_probes                                   ? 0
                           : std::ranges::any_of(profiles, has_networks) ? 1.0 / 6
                                                                         : 0.5;
  double shares = 0;
  std::vector<Phase> phases;
  for (const Profile profile : profiles) {
    if (phases.empty() || family_of(profile) != Family::hooks) phases.emplace_back();
    phases.back().profiles.push_back(profile);
    if (family_of(profile) != Family::hooks) shares += info_of(profile).share;
    phases.back().until = shares;
  }
  std::size_t left = options.programs.value_or(0);
  for (std::size_t i = phases.size(); i-- > 0;) {
    Phase& phase = phases[i];
    phase.until = i + 1 == phases.size() ? 1 : of_probes + (1 - of_probes) * phase.until / shares;
    if (!options.programs) continue;
    const std::size_t period = has_probes || phase.profiles.front() == Profile::training
                                   ? info_of(phase.profiles.front()).period
                                   : phases.size();
    const std::size_t share = std::max<std::size_t>(*options.programs / period, 1);
    phase.programs = i == 0 ? left : std::min(share, left - 1);
    left -= phase.programs;
  }
  return phases;
}

/// Runs the phases of a check on this machine, within its budget.
class Check {
 public:
  /// `found` are findings that were made before the search.
  Check(Invocation& invocation, std::vector<Finding> found)
      : invocation_(invocation), options_(invocation.options), grace_period_(options_.seconds) {
    total_.findings = std::move(found);
    total_.is_full = options_.first && !total_.findings.empty();
    invocation_.is_overdue = [this] {
      return grace_period_.is_used_up(options_.is_timed() && !needs_coverage_ && !finishes_table_ &&
                                      spent() >= options_.seconds);
    };
  }
  Check(const Check&) = delete;
  Check& operator=(const Check&) = delete;
  ~Check() { invocation_.is_overdue = nullptr; }

  void run(const Phase& phase, Sequence sequence = {}) {
    const bool has_minimum = family_of(phase.profiles.front()) == Family::network;
    if ((phase.programs == 0 && !has_minimum) || !total_.broken.empty() || !goes_on(phase, {}))
      return;
    Worker& worker = invocation_.workers->of(family_of(phase.profiles.front()));
    SearchPlan plan{
        .seed = invocation_.report.seed.value_or(0),
        .profiles = phase.profiles,
        .known = invocation_.comparison ? nullptr : &invocation_.known,
        .upstream = invocation_.comparison ? nullptr : &invocation_.upstream,
        .assumes_upstream = !invocation_.report.architectures.empty(),
        .extent = extent_of(phase),
        .comparison = invocation_.comparison.get(),
        .programs = phase.programs,
        .is_time_up =
            [&] { return options_.is_timed() && !finishes_table_ && spent() >= end_of(phase); },
        .must_go_on =
            [&](const SearchResult& so_far) {
              if (!overtime_) overtime_.emplace();
              return !options_.round && !has_own_finding(so_far) &&
                     invocation_.required(phase.profiles).keep_going(so_far, overtime_->seconds());
            },
        .sequence = std::move(sequence),
        .most_findings = options_.first ? 1 : findings_limit(worker.rules(), phase.profiles),
        .jobs = jobs_for(options_, worker),
        .keeps_order = !options_.is_timed(),
        .on_failure =
            [this](const Finding& found) {
              needs_coverage_ = needs_coverage_ && invocation_.report.rules.network();
              if (found.is_hang_or_oom()) grace_period_.renew();
            },
        .on_met = [this](const Finding& found) { invocation_.announce(found); }};
    try {
      Search search(worker, std::move(plan), [&](const SearchResult& so_far) {
        if (!watch_) watch_.emplace();
        return goes_on(phase, so_far);
      });
      for (const Finding& finding : total_.findings) search.recognise(finding);
      SearchResult result = std::move(search).run();
      // What this phase has not needed of its minimum must not count against another phase.
      if (invocation_.required(phase.profiles).left_after(result).empty()) result.minimum_left = 0;
      add(std::move(result));
    } catch (const EnvironmentError& error) {
      if (total_.findings.empty()) throw;
      total_.broken = error.what();
    }
    // Making sure of a hang can take longer than the whole budget, and later profiles keep theirs.
    if (phase.until < 1 && std::ranges::any_of(total_.findings, &Finding::is_hang_or_oom))
      seconds_lost_ += std::max(spent() - end_of(phase), 0.0);
    if (!phase.is_quick_pass) return;
    // So can shrinking all that a quick pass has met.
    seconds_lost_ += std::max(spent() - options_.seconds / 2, 0.0);
    quick_seconds_ = spent();
  }

  SearchResult finish() && { return std::move(total_); }

 private:
  [[nodiscard]] double spent() const { return watch_ ? watch_->seconds() - seconds_lost_ : 0; }

  [[nodiscard]] NetworkPlan::Extent extent_of(const Phase& phase) const {
    using enum NetworkPlan::Extent;
    if (options_.is_brief) return brief;
    if (phase.is_quick_pass) return quick;
    return options_.seconds_given ? with_derived_switches : usual;
  }

  /// The phases share what the quick passes have left of the budget.
  [[nodiscard]] double end_of(const Phase& phase) const {
    if (phase.is_quick_pass) return options_.seconds * phase.until;
    return quick_seconds_ + (options_.seconds - quick_seconds_) * phase.until;
  }

  /// A library's known cause must not end the search for the user's own faults.
  [[nodiscard]] bool has_own_finding(const SearchResult& so_far) const {
    const auto is_own = [&](const Finding& finding) {
      return !invocation_.upstream.cause_of(finding, invocation_.report.rules);
    };
    return std::ranges::any_of(total_.findings, is_own) ||
           std::ranges::any_of(so_far.findings, is_own);
  }

  bool goes_on(const Phase& phase, const SearchResult& so_far) {
    const std::size_t findings = total_.findings.size() + so_far.findings.size();
    invocation_.status.update(spent(), total_.programs + so_far.programs, findings);
    if (interrupted() || total_.is_full) return false;
    finishes_table_ = !options_.seconds_given && so_far.table_programs_left > 0;
    if (!options_.is_timed() || finishes_table_) return true;
    if (phase.is_quick_pass) return spent() < end_of(phase);
    // After a finding the run fails anyway, so only each phase's first program is still required.
    const double seconds_over = spent() - options_.seconds;
    const bool may_go_over = !has_own_finding(so_far) || (so_far.programs == 0 && seconds_over < 0);
    needs_coverage_ = !options_.round && may_go_over &&
                      invocation_.required(phase.profiles).keep_going(so_far, seconds_over);
    return needs_coverage_ || spent() < end_of(phase);
  }

  void add(SearchResult result) {
    total_.merge(result);
    total_.is_full = result.is_full;
    total_.broken = std::move(result.broken);
    total_.table = std::move(result.table);
    total_.minimum_left += result.minimum_left;
    total_.refusals.merge(result.refusals);
    total_.assumed_causes.merge(result.assumed_causes);
    for (Finding& finding : result.findings) total_.findings.push_back(std::move(finding));
  }

  Invocation& invocation_;
  const Options& options_;
  /// RequiredCoverage is not met yet, so the search goes on even if its time is up.
  bool needs_coverage_ = false;
  /// With no budget given, a network's whole table is tried however long that takes.
  bool finishes_table_ = false;
  GracePeriod grace_period_;
  /// Starts at the first program, so that start-up does not count against the budget.
  std::optional<Stopwatch> watch_;
  /// Starts when a budget of programs has been used.
  std::optional<Stopwatch> overtime_;
  double seconds_lost_ = 0;
  double quick_seconds_ = 0;
  SearchResult total_;
};

SearchResult search_here(Invocation& invocation, std::vector<Finding> found,
                         const Sequence& sequence = {}) {
  Check check(invocation, std::move(found));
  for (const Phase& pass : sequence ? std::vector<Phase>() : quick_passes(invocation))
    check.run(pass);
  for (const Phase& phase : phases_of(invocation.report, invocation.options))
    check.run(phase, sequence);
  return std::move(check).finish();
}

SearchResult search_exhaustively(Invocation& invocation, std::vector<Finding> found,
                                 std::size_t depth, const ClusterSearch& search_on_cluster) {
  const Options& options = invocation.options;
  const auto [shard, shards] = options.shard;
  const Enumeration all(invocation.report.rules, options.modules, depth);
  SearchResult result =
      options.scheduler ? search_on_cluster(invocation)
                        : search_here(invocation, std::move(found), all.sequence(shard, shards));
  const std::size_t due = (all.count() + shards - 1 - shard) / shards;
  const bool is_full =
      result.is_full || result.findings.size() >= (options.first ? 1 : max_findings);
  const bool stopped = interrupted() || options.seconds_given || !result.broken.empty() || is_full;
  if (result.programs != due && !stopped) {
    throw std::logic_error("the exhaustive search ran " + counted(result.programs, "program") +
                           ", and the recurrence gives " + with_commas(due));
  }
  invocation.report.notes = {
      {"exhaustive",
       (result.programs == all.count() ? "all"
                                       : "only " + with_commas(result.programs) + " of the") +
           " " + counted(all.count(), "program") + " of up to " + counted(depth, "operation")},
      {"alphabet", all.alphabet()}};
  return result;
}

}  // namespace

int run_check(const Options& options, const CatalogueEntry& subject, const Catalogue& catalogue,
              const std::function<void(const Report&)>& take_report) {
  const auto earlier = start_earlier_version(options, subject, most_jobs(options));
  Invocation invocation(options, subject);
  std::vector<Finding> found;
  if (earlier) found = begin_comparison(invocation, *earlier, subject);
  SearchResult result = options.exhaustive
                            ? search_exhaustively(invocation, std::move(found), *options.exhaustive,
                                                  catalogue.search_on_cluster)
                            : search_here(invocation, std::move(found));
  invocation.before_report = [&] {
    if (!earlier) return std::string();
    std::string problem = sweep(invocation, subject, subject.changed_architectures(), catalogue);
    report_comparison(invocation, subject);
    return problem;
  };
  const int status = invocation.finish_search(
      std::move(result), [&](const Finding& finding, const FiledFinding* first) {
        // A group's other findings go into a folder that is named after its first.
        const std::filesystem::path file = first && !options.round ? first->file.value_or("") : "";
        return invocation.save(finding, std::filesystem::path(options.out) / file.stem());
      });
  take_report(invocation.report);
  return status;
}

int check_subject(const Options& options, const CatalogueEntry& subject,
                  const Catalogue& catalogue) {
  check_folder(options.out);
  if (options.html) check_file("--html", *options.html);
  const auto write_page = [&](const Report& report) {
    if (options.html) write_or_fail(*options.html, catalogue.page_for(report));
  };
  if (subject.members) return run_sweep(options, subject, catalogue, write_page);
  if (options.scheduler && !options.exhaustive)
    throw UsageError("hookproof: --scheduler requires --exhaustive, or a sweep of architectures");
  return run_check(options, subject, catalogue, write_page);
}

}  // namespace hookproof
