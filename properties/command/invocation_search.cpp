// Ends a search of any kind: checks its coverage, and reports its findings and the known bugs.
#include <algorithm>
#include <filesystem>
#include <iostream>

#include "model/program/printable.h"
#include "model/text/format.h"
#include "properties/command/interrupt.h"
#include "properties/command/invocation.h"
#include "properties/engine/search/finding.h"
#include "properties/report/architectures.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

/// Returns an error message if the search missed its required coverage, or else an empty string.
std::string what_never_ran(const Invocation& invocation, const SearchResult& result) {
  const Report& report = invocation.report;
  if (invocation.options.exhaustive && report.search_stats.programs == 0) {
    return "hookproof: this shard has no programs";
  }
  if (invocation.options.is_turn && result.minimum_left > 0)
    return "there was no time for each toggle alone";
  // A round or shard is only part of a search, so the command that started it checks the coverage.
  if (invocation.options.round || invocation.options.shard.second > 1) return "";
  const std::string left = invocation.required(report.profiles).left_after(result);
  if (left.empty()) return "";
  return "hookproof: this is not a pass, because " + left +
         ". Raise the budget, or narrow the known bugs' triggers.";
}

bool is_old_news(const Witness& witness) {
  return witness.is_fixed || witness.status == WitnessStatus::unsupported;
}

/// Describes how a known bug's behaviour differs from what its files record.
std::string describe_change(const KnownList::Entry& entry, const Witness& shown) {
  if (shown.is_fixed) return shown.file + " fails, though this release had fixed it";
  const auto passing = std::ranges::find_if(entry.witnesses, [](const Witness& witness) {
    return witness.status == WitnessStatus::absent && !witness.is_fixed;
  });
  if (shown.status == WitnessStatus::changed || passing == entry.witnesses.end()) {
    return shown.file + " fails in a new way";
  }
  return passing->file + " passes now, and " + shown.file + " still fails";
}

/// When one witness of a known bug changes, the search finds that old bug again too. What is new
/// says more about the change, so it is shown first, then the changed witnesses, then the old bug.
int familiarity_of(const Finding& finding, const KnownList& known, const Rules& rules) {
  int most = 0;
  for (const KnownList::Entry& entry : known.entries()) {
    if (entry.status != WitnessStatus::changed) continue;
    for (const Witness& witness : entry.witnesses) {
      if (witness.status == WitnessStatus::changed && witness.source.program == finding.program)
        return 1;
    }
    if (entry.is_met_by(finding.program, rules)) most = 2;
  }
  return most;
}

std::string describe_earlier(Comparison& comparison, const Worker& worker,
                             const FiledFinding& filed) {
  try {
    const auto failure = comparison.earlier_failure(worker, filed.finding.program);
    return failure ? "It failed in another way. " + describe_failure(filed.source, *failure)
                   : "It did not fail.";
  } catch (const Stopped&) {
    return "";
  } catch (const EnvironmentError&) {
    return "";
  }
}

}  // namespace

RequiredCoverage Invocation::required(std::span<const Profile> profiles) const {
  const bool every_line = report.profile != "all" || report.profiles.front() != Profile::core;
  return {report.rules, profiles, known.triggers(), every_line, options.exhaustive.has_value()};
}

void Invocation::announce(const Finding& met) {
  constexpr std::size_t most_announced = 10;
  if (options.is_brief || options.round || announced_.size() == most_announced) return;
  const UpstreamCause* cause = upstream.cause_of(
      {.program = met.program, .failure = met.failure, .cut_short = true}, report.rules);
  if ((cause && cause->is_accepted) ||
      !announced_.insert(key_of(met.program, met.failure, Strictness::cause)).second)
    return;
  const std::string what = describe_failure(parse(format(met.program)), met.failure);
  status.note("a program has failed, and will be shrunk. " + first_line(what));
}

/// Reports the known bugs. A changed one counts as new, so its witness is added to `findings`.
void Invocation::show_known(std::vector<Finding>& findings) {
  for (const KnownList::Entry& entry : known.entries()) {
    for (const Witness& witness : entry.witnesses) {
      if (witness.status == WitnessStatus::absent) report.expired.push_back(witness.file);
    }
    if (entry.status == WitnessStatus::absent &&
        !std::ranges::all_of(entry.witnesses, is_old_news)) {
      report.expired_entries.push_back(entry.main().file);
    }
    const auto changed =
        std::ranges::find(entry.witnesses, WitnessStatus::changed, &Witness::status);
    const Witness& shown = changed == entry.witnesses.end() ? entry.main() : *changed;
    if (!shown.finding) continue;
    if (entry.status == WitnessStatus::changed) {
      report.changed_entries.push_back(describe_change(entry, shown));
      if (std::ranges::count(findings, shown.finding->program, &Finding::program) == 0) {
        findings.push_back(*shown.finding);
      }
      continue;
    }
    FiledFinding filed{*shown.finding, shown.source, shown.file, shown.file};
    for (const Witness& witness : entry.witnesses) {
      if (witness.finding) filed.witnesses.push_back(witness.file);
    }
    filed.needs_hook = entry.needs_hook();
    if (const UpstreamCause* cause = upstream.named(shown.cause)) filed.upstream = *cause;
    show(std::move(filed));
  }
}

/// A page has the script of each new finding, and in a check those of the known causes too.
void Invocation::add_script(FiledFinding& filed) {
  constexpr double most_seconds = 120;
  const UpstreamCause* cause = upstream.cause_of(filed.finding, report.rules);
  const bool is_campaign = options.verb->open_campaign && (options.is_turn || !options.round);
  if (!options.with_scripts && !(is_campaign && !(cause && cause->is_accepted))) return;
  if (!subject_.try_test) return;
  filed.script = "# There was no time for this script. `hookproof export FILE --issue` writes it.";
  if (interrupted() || filed.finding.is_hang_or_oom() || seconds_for_scripts_ > most_seconds)
    return;
  status.begin("writing a script for each finding");
  const Stopwatch watch;
  const auto before = std::exchange(is_overdue, nullptr);
  try {
    filed.script = script_for({filed.file.value_or("the finding"), filed.source});
  } catch (const std::runtime_error& error) {
    filed.script = "# " + first_line(error.what());
  }
  is_overdue = before;
  seconds_for_scripts_ += watch.seconds();
}

void Invocation::show_group(const std::vector<Finding>& group, const Filer& file) {
  std::vector<FiledFinding> members;
  for (const Finding& finding : group) {
    FiledFinding filed = file(finding, members.empty() ? nullptr : members.data());
    if (!members.empty()) filed.follows = report.findings.size();
    if (!members.empty() && filed.file) {
      ++members.front().others;
      members.front().folder_of_others = std::filesystem::path(*filed.file).parent_path();
    }
    members.push_back(std::move(filed));
  }
  for (FiledFinding& filed : members) {
    locate(filed);
    add_script(filed);
    if (comparison) filed.before = describe_earlier(*comparison, workers->on(filed.device), filed);
    show(std::move(filed));
  }
}

int Invocation::finish_search(SearchResult result, const Filer& file, std::string problem) {
  report.search_stats = static_cast<const SearchStats&>(result);
  const std::size_t found = result.findings.size();
  // The result of a campaign or a cluster is put together from files.
  const bool has_own_limit = options.verb->has(OptionGroup::budgets) && !options.scheduler;
  const bool full =
      !options.first &&
      (has_own_limit ? result.is_full : found >= findings_limit(report.rules, report.profiles));
  if (!comparison) {
    std::erase_if(result.findings, [&](const Finding& f) { return known.entry_with(f.program); });
    show_known(result.findings);
  }
  // The libraries' known causes come last, each as one group.
  std::vector<Finding> own;
  std::map<std::string, std::vector<Finding>> by_cause;
  bool fails = false;
  for (const Finding& finding : result.findings) {
    const UpstreamCause* cause = upstream.cause_of(finding, report.rules);
    (cause ? by_cause[cause->name] : own).push_back(finding);
    fails = fails || !cause || !cause->is_accepted;
  }
  auto groups = group_findings(own, report.rules);
  std::ranges::stable_sort(groups, {}, [&](const auto& group) {
    return familiarity_of(group.front(), known, report.rules);
  });
  const auto severity_of = [](const Finding& finding) { return finding.failure.severity(); };
  const auto first_known = std::ssize(groups);
  for (auto& [name, group] : by_cause) {
    std::ranges::stable_sort(group, {}, severity_of);
    groups.push_back(std::move(group));
  }
  std::ranges::stable_sort(groups.begin() + first_known, groups.end(), {},
                           [&](const auto& group) { return severity_of(group.front()); });
  for (const auto& group : groups) show_group(group, file);
  report.refusals = std::move(result.refusals);
  report.table = std::move(result.table);
  report.assumed_causes = std::move(result.assumed_causes);
  if (!report.architectures.empty()) fill_in_cells(report, options.is_brief);
  // On a cluster, the programs have run elsewhere.
  if (const auto* traced = dynamic_cast<Traced*>(library.get()); traced && !options.scheduler)
    report.coverage = traced->coverage();
  if (const std::string more = before_report ? before_report() : ""; problem.empty())
    problem = more;
  for (const Profile profile : report.profiles) {
    if (report.search_stats.by_profile[static_cast<std::size_t>(profile)] > 0) continue;
    report.not_run[profile] = "the search ended before its turn";
  }

  if (!fails && problem.empty()) problem = what_never_ran(*this, result);
  const int ending = finish(std::move(problem));
  if (full) std::cerr << "hookproof: the search stopped at " << found << " findings\n";
  if (!result.broken.empty()) {
    std::cerr << "hookproof: the search could not go on: " << printable(result.broken) << '\n';
  }
  return ending == exit_code::finding || result.broken.empty() ? ending : exit_code::broken;
}

}  // namespace hookproof
