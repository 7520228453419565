// How a search begins and ends, whatever its programs.
#include <algorithm>
#include <iostream>
#include <random>

#include "properties/command/interrupt.h"
#include "properties/command/job.h"
#include "properties/engine/group.h"

namespace hookproof {
namespace {

constexpr const char* unfinished = "interrupted before the budget was used";

/// Whether a known bug lies in every use of the form.
bool is_known_away(const Job& job, std::size_t form) {
  return std::ranges::any_of(job.known.triggers(), [&](const Trigger& trigger) {
    return trigger.form == form && trigger.tags.empty();
  });
}

/// Why the run is not a pass, or nothing.
std::string what_never_ran(const Job& job) {
  const Report& report = job.report;
  const Coverage& covered = report.tally.coverage;
  if (job.options.exhaustive) return report.tally.programs > 0 ? "" : "this shard has no programs";
  std::vector<std::string_view> missing;
  for (const std::size_t action : actions_in(report.profiles, report.rules)) {
    if (covered.operations[action] == 0) missing.push_back(action_names[action]);
  }
  // Beside core, the others come so rarely that they are due only if they were asked for.
  if (report.profile != "all" || report.profiles.front() != Profile::core) {
    for (const std::size_t form : forms_in(report.profiles, report.rules)) {
      if (covered.statements[form] == 0 && !is_known_away(job, form)) {
        missing.push_back(forms()[form].keyword);
      }
    }
  }
  if (missing.empty()) return "";
  return "this is not a pass, because these operations never ran: " + joined(missing) +
         ". Raise --programs or --seconds, or narrow the known bugs' triggers.";
}

/// One that now breaks another law is a new finding, and joins `findings` instead.
void show_known(Job& job, std::vector<Finding>& findings) {
  for (const KnownList::Entry& entry : job.known.entries()) {
    if (entry.status == KnownList::Status::absent) job.report.expired.push_back(entry.bug.file);
    if (!entry.finding) continue;
    const Finding& finding = *entry.finding;
    if (entry.status != KnownList::Status::changed) {
      job.show({finding, entry.bug.source, entry.bug.file, entry.bug.file});
    } else if (std::ranges::count(findings, finding.program, &Finding::program) == 0) {
      findings.push_back(finding);
    }
  }
}

}  // namespace

void Job::begin_search() {
  const auto names_of = [](const std::vector<Profile>& profiles) {
    std::string names;
    for (const Profile profile : profiles) {
      names.append(names.empty() ? "" : ",").append(profile_name(profile));
    }
    return names;
  };
  const std::vector<Profile> applying = profiles_for(report.rules);
  for (const Profile profile : options.profiles) {
    if (std::ranges::count(applying, profile) > 0) continue;
    throw UsageError("hookproof: the subject declares no feature of the " +
                     std::string(profile_name(profile)) + " profile; on " + report.device +
                     " it has " + names_of(applying));
  }
  if (applying.empty()) throw UsageError("hookproof: the subject needs --device virtual or cuda");
  report.profiles = options.profiles.empty() ? applying : options.profiles;
  const bool all = options.profiles.empty() && applying.size() > 1;
  report.profile = all ? "all" : names_of(report.profiles);
  if (!options.exhaustive) report.seed = options.seed ? *options.seed : std::random_device()();
  report.avoids_known = !known.entries().empty();
  catch_interrupts();
}

int Job::finish_search(SearchResult result,
                       const std::function<FiledFinding(const Finding&)>& file) {
  report.tally = static_cast<const Tally&>(result);
  const bool full = result.findings.size() >= most_findings;
  show_known(*this, result.findings);
  for (const auto& group : group_findings(result.findings)) {
    const std::size_t first = report.findings.size();
    for (const Finding& finding : group) {
      FiledFinding filed = file(finding);
      if (&finding != &group.front()) filed.follows = first;
      show(std::move(filed));
    }
  }

  std::string problem;
  if (result.findings.empty()) problem = interrupted() ? unfinished : what_never_ran(*this);
  const int status = finish(problem);
  if (full) std::cerr << "hookproof: the search stopped at " << most_findings << " findings\n";
  if (interrupted() && problem.empty()) std::cerr << "hookproof: " << unfinished << '\n';
  if (problem.empty()) return status;
  std::cerr << "hookproof: " << problem << '\n';
  return interrupted() ? exit_code::interrupted : exit_code::usage;
}

}  // namespace hookproof
