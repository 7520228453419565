#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <random>

#include "properties/command/files.h"
#include "properties/command/job.h"
#include "properties/command/status_line.h"
#include "properties/command/verbs.h"
#include "properties/engine/group.h"
#include "properties/engine/search.h"

namespace hookproof {
namespace {

volatile std::sig_atomic_t interrupted = 0;
constexpr const char* unfinished = "interrupted before the budget was used";

/// The first signal ends the search and still prints the report. The second kills.
void stop_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

/// Whether a known bug lies in every use of the form.
bool is_known_away(const Job& job, std::size_t form) {
  return std::ranges::any_of(job.known.triggers(), [&](const Trigger& trigger) {
    return trigger.form == form && trigger.tags.empty();
  });
}

/// Why the run is not a pass, or nothing.
std::string what_never_ran(const Job& job) {
  const Report& report = job.report;
  std::vector<std::string_view> missing;
  for (const std::size_t action : actions_in(report.profiles, report.rules)) {
    if (report.coverage.operations[action] == 0) missing.push_back(action_names[action]);
  }
  // Beside core, the others come so rarely that they are due only if they were asked for.
  if (report.profile != "all" || report.profiles.front() != Profile::core) {
    for (const std::size_t form : forms_in(report.profiles, report.rules)) {
      if (report.coverage.statements[form] == 0 && !is_known_away(job, form)) {
        missing.push_back(forms()[form].keyword);
      }
    }
  }
  if (missing.empty()) return "";
  return "this is not a pass, because these operations never ran: " + joined(missing) +
         ". Raise --programs or --seconds, or narrow the known bugs' triggers.";
}

void show_in_groups(Job& job, const std::vector<Finding>& findings) {
  for (const auto& group : group_findings(findings)) {
    const std::size_t first = job.report.findings.size();
    for (const Finding& finding : group) {
      FiledFinding filed = job.save(finding);
      if (&finding != &group.front()) filed.follows = first;
      job.show(std::move(filed));
    }
  }
}

/// Gives the findings among them that are new: those that now break another law.
std::vector<Finding> show_known(Job& job) {
  std::vector<Finding> changed;
  for (const auto& [bug, status, finding] : job.known.entries()) {
    if (status == KnownList::Status::absent) job.report.expired.push_back(bug.file);
    if (!finding) continue;
    if (status == KnownList::Status::changed) {
      changed.push_back(*finding);
    } else {
      job.show({*finding, bug.source, bug.file, bug.file});
    }
  }
  return changed;
}

}  // namespace

int check_subject(const Options& options, const CatalogueEntry& subject) {
  check_folder(options.out);
  Job job(options, subject);
  Report& report = job.report;
  report.seed = options.seed ? *options.seed : std::random_device()();
  job.choose_profiles();
  stop_on_signals();

  StatusLine status_line(subject.name);
  const auto start = std::chrono::steady_clock::now();
  const auto go_on = [&](const SearchResult& so_far) {
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    status_line.update(spent.count(), so_far.programs, so_far.findings.size());
    const bool has_shrunk = std::any_of(so_far.findings.begin(), so_far.findings.end(),
                                        [](const Finding& finding) { return !finding.flaky; });
    if (interrupted || (options.first && has_shrunk)) return false;
    return options.programs ? so_far.programs < *options.programs : spent.count() < options.seconds;
  };
  SearchResult result = search(job.worker, {*report.seed, report.profiles, &job.known}, go_on);
  status_line.clear();

  report.programs = result.programs;
  report.by_profile = result.by_profile;
  report.coverage = result.coverage;
  report.operations_lost = result.operations_lost;
  const bool full = result.findings.size() >= most_findings;
  for (const Finding& finding : show_known(job)) {
    const auto same = [&](const Finding& other) { return other.program == finding.program; };
    if (std::none_of(result.findings.begin(), result.findings.end(), same)) {
      result.findings.push_back(finding);
    }
  }
  if (!job.known.entries().empty()) report.cut_short = result.cut_short;
  show_in_groups(job, result.findings);

  std::string problem;
  if (result.findings.empty()) {
    problem = interrupted ? unfinished : what_never_ran(job);
  }
  const int status = job.finish(problem);
  if (full) std::cerr << "hookproof: the search stopped at " << most_findings << " findings\n";
  if (interrupted && problem.empty()) std::cerr << "hookproof: " << unfinished << '\n';
  if (problem.empty()) return status;
  std::cerr << "hookproof: " << problem << '\n';
  return interrupted ? exit_code::interrupted : exit_code::usage;
}

}  // namespace hookproof
