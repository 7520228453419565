// The end of a report: the verdict, and what a search covered.
#include <algorithm>
#include <iomanip>
#include <ostream>
#include <sstream>

#include "model/program/printable.h"
#include "properties/report/architectures.h"
#include "properties/report/describe.h"
#include "properties/report/report.h"
#include "properties/report/table.h"

namespace hookproof {
namespace {

std::string fixed(double number) {
  std::ostringstream text;
  text << std::fixed << std::setprecision(1) << number;
  return text.str();
}

/// Returns a text like `add 12, call 1,024`, for the indices or enumerators in `shown`.
template <class Counts, class Names, class Index = std::size_t>
std::string counts_of(const Counts& counts, const Names& names, const std::vector<Index>& shown) {
  return joined(shown, ", ", [&](Index index) {
    const auto i = static_cast<std::size_t>(index);
    return std::string(names[i]) + " " + with_commas(counts[i]);
  });
}

void print_hook_coverage(std::ostream& out, const Report& report) {
  const RunStats& covered = report.search_stats.run_stats;
  std::vector<std::size_t> callbacks;
  for (std::size_t i = 0; i < static_cast<std::size_t>(EventKind::listed); ++i) {
    if (covered.events[i] > 0) callbacks.push_back(i);
  }
  out << "  operations  "
      << counts_of(covered.operations, operation_keywords,
                   actions_in(report.profiles, report.rules))
      << '\n'
      << "  callbacks   " << counts_of(covered.events, event_kind_names, callbacks) << '\n'
      << "  forwards    " << counts_of(covered.forwards, module_kind_names, {0, 1, 2, 3, 4})
      << '\n';
  if (std::ranges::count(report.profiles, Profile::lifecycle) > 0) {
    out << "  lifecycle   " << counted(covered.exceptions, "exception") << ", "
        << counted(covered.reactions, "operation") << " from callbacks, "
        << counted(covered.scopes, "scope") << '\n';
  }
  out << "  checked     " << counted(covered.refusals, "refused name") << ", "
      << counted(covered.state_uses, "use") << " of state, "
      << counted(covered.twin_comparisons, "output") << " against an unhooked twin\n";
  if (covered.restorations > 0) {
    out << "  modules     compared " << counted(covered.restorations, "time")
        << " after their hooks had gone, and by " << with_commas(covered.backward_passes)
        << " backward passes\n";
  }
  out << "  largest     " << counted(covered.longest_chain, "hook") << " on one module, "
      << counted(covered.deepest_module, "level") << " of modules, "
      << counted(covered.longest_program, "operation") << " in one program\n";
}

/// Says for each of a subject's networks how many of its toggles were enabled.
void print_networks(std::ostream& out, const Report& report) {
  const char* before = "  toggles     ";
  for (const NetworkInfo& network : report.rules.networks()) {
    if (std::ranges::count(report.profiles, network.profile, profile_name) == 0) continue;
    const auto was_enabled = [&](const ToggleInfo& toggle) {
      return report.search_stats.run_stats.toggles[network.index_of(toggle)];
    };
    out << std::exchange(before, ", ") << network.name << ' '
        << std::ranges::count_if(network.toggles, was_enabled) << " of " << network.toggles.size();
  }
  out << '\n';
}

void print_coverage(std::ostream& out, const Report& report) {
  if (report.profiles.size() > 1) {
    out << "  programs    "
        << counts_of(report.search_stats.by_profile, profile_names, report.profiles) << '\n';
  }
  const RunStats& covered = report.search_stats.run_stats;
  if (family_of(report.profiles.front()) == Family::hooks) print_hook_coverage(out, report);
  if (family_of(report.profiles.back()) == Family::hooks) return;
  std::vector<std::string_view> keywords;
  keywords.reserve(syntaxes().size());
  for (const Syntax& syntax : syntaxes()) keywords.push_back(syntax.keyword);
  std::vector<std::size_t> lines = syntaxes_in(report.profiles, report.rules);
  const auto of_networks =
      std::ranges::find(lines, Family::network, [](std::size_t i) { return syntaxes()[i].family; });
  if (of_networks != lines.begin()) {
    out << "  lines       " << counts_of(covered.statements, keywords, {lines.begin(), of_networks})
        << '\n';
  }
  if (of_networks == lines.end()) {
    out << "  compared    " << counted(covered.observations, "fact") << ", with "
        << counted(covered.refused_statements, "line") << " refused openly\n";
    return;
  }
  if (!report.rules.network()) print_networks(out, report);
  const std::size_t others =
      covered.refused_statements - covered.refused_enables - covered.refused_clones;
  out << (report.rules.network() ? "  lines       " : "  their lines ")
      << counts_of(covered.statements, keywords, {of_networks, lines.end()}) << '\n'
      << "  compared    ";
  // The line `checked` has given the number of results, with those of the probe hooks.
  if (family_of(report.profiles.front()) != Family::hooks)
    out << counted(covered.twin_comparisons, "result") << " against a twin, and ";
  out << counted(covered.probed_blocks, "block") << " with probes against the reference chain\n"
      << "  refused     enable " << with_commas(covered.refused_enables) << ", clone "
      << with_commas(covered.refused_clones) << ", other lines " << with_commas(others) << '\n';
  if (!report.table.empty()) return;  // The table has given the reasons.
  for (const std::string& refusal : report.refusals) out << "              " << refusal << '\n';
}

void print_entries(std::ostream& out, const Report& report) {
  for (const std::string& file : report.expired_entries) {
    out << "This entry has expired. Not present in this version, so its area was searched: " << file
        << '\n';
  }
  for (const std::string& change : report.changed_entries) {
    out << "A known bug has changed, so its area was searched: " << change << ".\n";
  }
  if (!report.expired_entries.empty() || !report.changed_entries.empty()) out << '\n';
}

void print_profiles(std::ostream& out, const Report& report) {
  std::map<std::string, std::vector<std::string_view>> by_device;
  std::map<std::string, std::vector<std::string_view>> by_reason;
  for (const auto& [profile, device] : report.devices) {
    if (device != report.device) by_device[device].push_back(profile_name(profile));
  }
  for (const auto& [profile, reason] : report.not_run) {
    by_reason[first_line(reason)].push_back(profile_name(profile));
  }
  for (const auto& [device, names] : by_device) {
    out << "  on " << std::left << std::setw(9) << device << std::right << joined(names) << '\n';
  }
  for (const auto& [reason, names] : by_reason) {
    out << "  not run     " << joined(names) << ": " << reason << '\n';
  }
}

void print_known_bugs(std::ostream& out, const Report& report) {
  const SearchStats& stats = report.search_stats;
  const auto programs = static_cast<double>(stats.programs);
  const double percent = programs == 0 ? 0 : 100 * static_cast<double>(stats.cut_short) / programs;
  out << "  known bugs  " << fixed(percent) << "% of programs were cut short, and "
      << fixed(100 * stats.share_lost()) << "% of all operations drawn were lost";
  if (stats.run_stats.excused > 0) {
    out << "; " << counted(stats.run_stats.excused, "difference") << " excused";
  }
  out << '\n';
}

void print_replayed_entries(std::ostream& out, const Report& report) {
  using enum WitnessStatus;
  if (report.entries.size() == 1 && report.entries.front().status == present) return;
  for (const auto& [status, heading] : {std::pair{absent, "Fixed"},
                                        {changed, "Now failing differently"},
                                        {present, "Still failing"}}) {
    const auto count = std::ranges::count(report.entries, status, &ReplayedEntry::status);
    if (count == 0) continue;
    out << heading << ": " << count << '\n';
    for (const ReplayedEntry& entry : report.entries) {
      if (entry.status == status) out << "  " << entry.file << '\n';
    }
    out << '\n';
  }
}

void print_old_failures(std::ostream& out, const char* heading,
                        const std::vector<FiledFinding>& findings, bool lists_known) {
  if (findings.empty()) return;
  out << heading << ": " << findings.size() << '\n';
  std::size_t unlisted = 0;
  for (const FiledFinding& filed : findings) {
    if (filed.known && !lists_known && ++unlisted > 0) continue;
    out << "  " << describe_failure(filed.source, filed.finding.failure) << "\n    "
        << filed.known.value_or(one_line(filed.finding.program)) << '\n';
  }
  if (unlisted > 0) out << "  " << counted(unlisted, "known bug") << ", which --details lists\n";
  out << '\n';
}

void print_model_coverage(std::ostream& out, const Report& report) {
  constexpr std::size_t branches_shown = 8;
  if (report.coverage.files.empty()) return;
  out << "  coverage    " << describe_coverage(report.coverage) << '\n';
  const auto& branches = report.coverage.never_ran;
  const std::size_t shown =
      report.shows_details ? branches.size() : std::min(branches.size(), branches_shown);
  for (std::size_t i = 0; i < shown; ++i)
    out << (i == 0 ? "  never ran   " : "              ") << branches[i] << '\n';
  if (shown < branches.size())
    out << "              and " << branches.size() - shown << " more, which --details lists\n";
}

void print_files(std::ostream& out, const char* heading, const std::vector<std::string>& files) {
  if (!files.empty())
    out << heading << ": " << files.size() << "\n  " << joined(files, "\n  ") << "\n\n";
}

}  // namespace

std::string describe_coverage(const Coverage& coverage) {
  const std::size_t percent = 100 * coverage.ran / std::max<std::size_t>(coverage.statements, 1);
  return std::to_string(percent) + "% of the " + counted(coverage.statements, "statement") +
         " of " + coverage.files + " ran with a toggle on";
}

std::size_t Report::known_findings() const {
  return static_cast<std::size_t>(
      std::ranges::count_if(findings, [](const FiledFinding& f) { return f.known.has_value(); }));
}

std::string describe_verdict(const Report& report) {
  const auto hookless = static_cast<std::size_t>(
      std::ranges::count(report.findings, false, &FiledFinding::needs_hook));
  const std::size_t known = report.known_findings();
  const std::size_t fresh = report.findings.size() - known;
  const auto groups = static_cast<std::size_t>(std::ranges::count_if(
      report.findings, [](const FiledFinding& f) { return !f.known && !f.follows; }));
  const std::string noun = known > 0 ? "new finding" : "finding";
  std::string text = fresh == 0 ? "no " + noun + "s" : counted(fresh, noun);
  if (report.against) text = (fresh == 0 ? "nothing" : with_commas(fresh)) + " newly broken";
  if (groups < fresh) text += " (" + counted(groups, "group") + ")";
  if (known > 0) text += " and " + with_commas(known) + " known";
  if (hookless > 0) text += " (" + with_commas(hookless) + " with no hook)";
  if (report.against) {
    text += ", " + with_commas(report.against->fixed.size()) + " fixed and " +
            with_commas(report.against->failing_in_both.size()) + " failing in both,";
  }
  return report.subject + ": " + text + " in " + counted(report.search_stats.programs, "program") +
         " (" + counted(report.search_stats.run_stats.total_operations(), "operation") + ", " +
         fixed(report.cpu_seconds) + " CPU-seconds)";
}

std::string summary_for(const Report& report) {
  std::ostringstream out;
  print_groups_across(out, report);
  if (report.is_search() && !report.is_sweep && !report.shows_details &&
      report.known_findings() > 0)
    out << "Known: " << counted(report.known_findings(), "bug") << ", which --details lists.\n\n";
  if (report.against) {
    print_old_failures(out, "Fixed", report.against->fixed, true);
    print_old_failures(out, "Failing in both", report.against->failing_in_both,
                       report.shows_details);
  }
  if (report.against && !report.against->not_run.empty()) {
    out << "Changed, but run by no program: " << counted(report.against->not_run.size(), "file")
        << "\n  " << joined(report.against->not_run, "\n  ") << "\n\n";
  }
  print_files(out, "Newly broken since the libraries have changed", report.newly_broken);
  print_files(out, "Fixed since the libraries have changed", report.fixed);
  print_replayed_entries(out, report);
  print_entries(out, report);
  print_table(out, report);
  out << describe_verdict(report) << '\n';
  if (report.is_search()) {
    out << "  tested      " << describe_versions(report) << ", on " << report.device << ", profile "
        << report.profile << (report.seed ? ", seed " + std::to_string(*report.seed) : "") << '\n';
    if (report.against) out << "  against     " << report.against->versions << '\n';
    print_profiles(out, report);
    if (!report.is_sweep) print_coverage(out, report);
  }
  print_model_coverage(out, report);
  if (report.avoids_known) print_known_bugs(out, report);
  if (report.search_stats.run_stats.unspecified > 0) {
    out << "  unspecified " << counted(report.search_stats.run_stats.unspecified, "operation")
        << " checked only in part, where the right result is not known\n";
  }
  for (const auto& notes : {describe_architectures(report), report.notes}) {
    for (const auto& [label, text] : notes)
      out << "  " << std::left << std::setw(11) << label << std::right << ' ' << text << '\n';
  }
  return printable(out.str());
}

}  // namespace hookproof
