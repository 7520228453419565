// Runs programs until the budget ends, and keeps one shrunk finding for each distinct failure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <vector>

#include "properties/engine/generate/plan.h"
#include "properties/engine/run/search_stats.h"
#include "properties/engine/search/comparison.h"
#include "properties/engine/search/finding.h"
#include "properties/engine/search/known.h"
#include "properties/engine/search/table.h"
#include "properties/engine/search/update.h"
#include "properties/engine/search/upstream.h"
#include "properties/engine/worker/jobs.h"

namespace hookproof {

/// A search stops at this many findings. On a registry that is broken throughout, more would only
/// hide the first ones.
inline constexpr std::size_t max_findings = 50;
/// Returns that limit, or a higher one if the profiles have several networks, whose dozens of
/// features have many faults between them.
std::size_t findings_limit(const Rules& rules, std::span<const Profile> profiles);

struct SearchResult : SearchStats {
  std::vector<Finding> findings;
  /// The number of runs that failed, including those that gave no new finding.
  std::size_t failures = 0;
  /// Why the subject could not go on, if there were findings by then.
  std::string broken{};
  /// A program was given up before its end.
  bool stopped = false;
  /// The search has as many findings as its plan allows.
  bool is_full = false;
  /// For a network: its table, and how many of the table's programs are still to run.
  Table table{};
  std::size_t table_programs_left = 0;
  /// How many of the plan's rows that have `is_minimum` are still to run.
  std::size_t minimum_left = 0;
  /// Each of the networks' lines that was refused, with the reason.
  Words refusals{};
  /// Those of the assumed causes that have excused a difference.
  Words assumed_causes{};
};

/// Returns what a campaign's jobs have done, in the form that a check's coverage is judged in.
inline SearchResult result_of(const JobStats& jobs, std::vector<Finding> findings = {}) {
  SearchResult result{jobs.search_stats, std::move(findings)};
  result.minimum_left = jobs.minimum_left;
  return result;
}

struct SearchPlan {
  std::uint64_t seed = 0;
  /// In the order of Profile. If it is empty, the search uses all profiles that the subject has.
  std::vector<Profile> profiles{};
  /// The list must have been made with the search's worker.
  const KnownList* known = nullptr;
  /// If set, the causes that it recognises are kept from hiding other failures. It needs `known`.
  const Upstream* upstream = nullptr;
  /// The excuses of its accepted causes that concern any model apply from the start, so that no
  /// time goes into finding those again.
  bool assumes_upstream = false;
  /// A brief or a quick search ends with its plan. A quick one shrinks nothing until then.
  NetworkPlan::Extent extent = NetworkPlan::Extent::usual;
  /// If set, only what the earlier version does not share is a finding. `known` must be null.
  Comparison* comparison = nullptr;
  /// If set, the search ends after that many programs at the latest, and may run them in batches.
  std::optional<std::size_t> programs{};
  /// Once `programs` have run or the time is up, a search of networks takes only the rows that have
  /// `is_minimum`. Past `programs`, it does so for as long as `must_go_on` says.
  std::function<bool()> is_time_up = [] { return false; };
  std::function<bool(const SearchResult&)> must_go_on = [](const SearchResult&) { return false; };
  /// If set, these programs run in place of random ones. Known bugs are not taken out of them.
  Sequence sequence{};
  /// If set, each program that hangs or eats memory is shrunk at once and avoided from then on.
  /// Otherwise only the first such program is kept, and it is shrunk at the end.
  bool shrinks_hangs_at_once = false;
  std::size_t most_findings = max_findings;
  /// How many processes run() uses.
  std::size_t jobs = 1;
  /// If set, the jobs examine failures in the order of their programs, so that the findings do not
  /// depend on the number of jobs. Otherwise each shrinks its own without waiting.
  bool keeps_order = true;
  /// The first two are called for a failure before it is shrunk, in the job that has met it and in
  /// job 0. The third is called for each new finding.
  std::function<void(const Finding&)> on_failure{};
  std::function<void(const Finding&)> on_met{};
  std::function<void(const Finding&)> on_finding{};

  [[nodiscard]] bool is_brief() const { return extent == NetworkPlan::Extent::brief; }
};

/// Says whether a search should go on. It is asked before each program or batch, and after each new
/// finding, in every job and with the counts of them all.
using GoOn = std::function<bool(const SearchResult&)>;

/// A search either runs its plan's programs with run(), or is handed programs one by one with
/// take().
class Search {
 public:
  Search(Worker& worker, SearchPlan plan, GoOn go_on);

  [[nodiscard]] bool has_budget() const;
  /// Takes out the operations that would meet a known bug, or would hang again.
  [[nodiscard]] GeneratedProgram avoiding_known_bugs(GeneratedProgram drawn) const;
  /// Runs the program and examines any failure. Returns its signals if it passed, and none if
  /// its switches were refused. Throws Stopped.
  Signals take(GeneratedProgram& drawn);
  /// Tells the search of a finding that was made elsewhere, so that it is not reported again.
  void recognise(const Finding& finding);
  /// After the last program: runs one more small one in the same process, and follows up a failure.
  void look_for_late_failure();
  [[nodiscard]] const SearchResult& result() const { return result_; }

  /// Runs the plan's own programs. On networks, they are those of a NetworkPlan.
  SearchResult run() &&;

 private:
  // search.cpp runs the programs.
  [[nodiscard]] bool goes_on() const;
  [[nodiscard]] Worker::Wait wait() const;
  [[nodiscard]] bool runs_batches() const;
  void make_table(const NetworkInfo& network);
  [[nodiscard]] std::span<const NetworkPlan::Row> table() const {
    return networks_ ? networks_->table() : std::span<const NetworkPlan::Row>();
  }
  /// One job's part of run().
  void work(const Sequence& sequence);
  /// Returns false past the sequence's end.
  bool take_next(const Sequence& sequence);
  bool take_row(std::size_t row, const Sequence& sequence);
  /// Returns false if the search has ended before the row was complete.
  bool take_from_table(const NetworkPlan::Row& row);
  Verdict run_within_limits(Program& program, bool with_signals);
  void conclude(const GeneratedProgram& drawn, Verdict verdict);
  /// Waits for the jobs that have earlier programs, if the plan asks for that. Throws Stopped if
  /// they have ended the search.
  void await_turn();

  // search_failures.cpp turns failures into findings.
  void examine(Program program, Verdict verdict);
  /// Finds the failure's cause. Returns whether the rest of its program is worth running.
  bool account_for(const Finding& found, bool was_excused, const ProgramLog& history);
  void note_run(const Program& program, const Verdict& verdict);
  void note_refusals(const Program& program, const Verdict& verdict);
  /// If the finding has an upstream cause, has the workers look past that from now on.
  void excuse_cause_of(const Finding& finding);
  void note_assumed_causes(const Program& program);
  void meet(const Finding& found);
  /// Keeps the first hang, or a failure of the quick pass that contains no earlier one.
  void put_off(Finding found, bool was_excused);
  void examine_put_off();
  void shrink_hang(Finding hang, const ProgramLog& history);
  [[nodiscard]] bool is_hang_for_later(const Finding& found) const {
    return found.is_hang_or_oom() && !plan_.shrinks_hangs_at_once;
  }
  /// Returns what is left to run of a program that shows nothing new beside the earlier version.
  std::optional<Program> compare(const Program& program, const Verdict& verdict);
  /// Returns the pattern that explains that failure of the program, or null.
  [[nodiscard]] const Program* explanation(const Program& program, const Finding& like) const;
  /// Whether the cause of that index could explain a failure like that one.
  [[nodiscard]] bool may_explain(std::size_t cause, const Finding& like) const;
  /// Notes in the present cell of the table, if there is one, that its program has failed.
  void blame(const Program& pattern, const Failure& failure);
  bool is_nothing_new(const Finding& found, bool was_excused);
  bool recurs_from_another_network(const Finding& found);
  bool is_accepted_as_it_is(const Finding& found);
  bool investigate(const Finding& found, bool was_excused, const ProgramLog& history);
  /// Returns the CPU time at which a program first failed as `shrunk`, the result of `found`, does.
  [[nodiscard]] std::optional<double> time_of_meeting(const Finding& found,
                                                      const Finding& shrunk) const;
  void keep(Finding finding, Update::Kind kind = Update::Kind::finding);

  // search_updates.cpp keeps what the search knows, which is the same in every job.
  /// Applies the update here, and sends it to the other jobs.
  void learn(const Update& update);
  /// Applies the other jobs' updates, and brings the result's counts up to date.
  void catch_up();
  void apply(const Update& update);
  void finish_row(std::size_t row);
  void apply_excuses();
  void add_finding(const Finding& finding);
  [[nodiscard]] bool has_hang_or_oom() const;
  static std::size_t cell_of(const NetworkPlan::Row& row);

  Worker& worker_;
  SearchPlan plan_;
  GoOn go_on_;
  Jobs jobs_;
  /// The numbers that this job has claimed and not yet run. The table's programs come first.
  std::size_t next_ = 0;
  std::size_t claimed_end_ = 0;
  /// Set if the search is of one profile of networks.
  std::optional<NetworkPlan> networks_;
  /// The cell of the table's program that is being run, if one is and it has a cell.
  std::optional<std::size_t> cell_;
  /// This job's own counts. Those of all jobs are in `result_`.
  SearchStats counts_;
  struct PutOff {
    Finding found;
    bool was_excused;
    ProgramLog history;
  };
  bool is_in_quick_pass_ = false;
  /// The failures that this job will shrink once it has run its programs.
  std::deque<PutOff> put_off_;

  /// Each finding that has become a pattern, and the program that is reported for it. Those of the
  /// known list come first.
  std::vector<std::pair<Finding, Program>> causes_;
  std::size_t known_causes_ = 0;
  std::vector<Finding> recognised_;
  /// The latest failures that no finding explained when they were met.
  std::deque<Finding> met_;
  std::vector<Program> hangs_or_ooms_;
  /// The findings that no single program repeats.
  std::vector<Finding> needing_others_;
  /// The upstream causes whose excuses apply.
  Words excused_;
  std::map<std::string, std::vector<Trigger>> assumed_;
  SearchResult result_;
};

inline SearchResult search(Worker& worker, SearchPlan plan, GoOn go_on) {
  return Search(worker, std::move(plan), std::move(go_on)).run();
}

}  // namespace hookproof
