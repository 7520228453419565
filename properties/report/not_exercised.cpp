#include <algorithm>

#include "model/text/line.h"
#include "properties/report/describe.h"
#include "properties/report/table.h"

namespace hookproof {
namespace {

using Names = std::vector<std::string_view>;

Names lines_never_run(const Report& report) {
  const RunStats& covered = report.search_stats.run_stats;
  Names names;
  for (const std::size_t i : actions_in(report.profiles, report.rules)) {
    if (covered.operations[i] == 0) names.push_back(operation_keywords[i]);
  }
  for (const std::size_t i : syntaxes_in(report.profiles, report.rules)) {
    if (covered.statements[i] == 0) names.push_back(syntaxes()[i].keyword);
  }
  return names;
}

Names toggles_never_enabled(const Report& report, const NetworkInfo& network) {
  Names names;
  for (const ToggleInfo& toggle : network.toggles) {
    if (!report.search_stats.run_stats.toggles[network.index_of(toggle)])
      names.push_back(toggle.name);
  }
  return names;
}

}  // namespace

std::vector<std::string> not_exercised(const Report& report) {
  if (report.is_sweep) {
    if (std::ranges::all_of(report.architectures, &Architecture::has_pairs)) return {};
    return {"pairs of toggles, on some or all of the architectures"};
  }
  std::vector<std::string> gaps;
  if (!report.is_search()) return gaps;
  for (const auto& [profile, reason] : report.not_run)
    gaps.push_back("The profile " + std::string(profile_name(profile)) + ", because " +
                   first_line(reason));
  if (const Names lines = lines_never_run(report); !lines.empty())
    gaps.push_back("The lines " + joined(lines));
  for (const Profile profile : report.profiles) {
    for (const NetworkInfo* network : networks_in(profile, report.rules)) {
      const Names toggles = toggles_never_enabled(report, *network);
      if (toggles.empty()) continue;
      gaps.push_back("The toggles " + joined(toggles) +
                     (network->name.empty() ? "" : " on " + network->name));
    }
  }
  const auto untried =
      std::ranges::count(cells_of(report), Cell::Result::untried, &ShownCell::result);
  if (untried > 0)
    gaps.push_back(counted(static_cast<std::size_t>(untried), "cell") + " of the table");
  if (report.against && !report.against->not_run.empty())
    gaps.push_back("The changed files " + joined(report.against->not_run));
  const std::size_t lost = report.search_stats.operations_lost + report.search_stats.run_stats.lost;
  if (lost > 0) gaps.push_back(counted(lost, "operation") + " that would have met a known bug");
  return gaps;
}

}  // namespace hookproof
