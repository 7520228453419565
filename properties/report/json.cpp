#include "properties/report/json.h"

#include "model/text/format.h"
#include "properties/engine/search/notes.h"
#include "properties/report/architectures.h"
#include "properties/report/describe.h"
#include "properties/report/report.h"
#include "properties/report/table.h"

namespace hookproof {
namespace {

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json(nullptr);
}

Json describe(const FiledFinding& filed) {
  const Finding& finding = filed.finding;
  Json suspects = Json::array();
  for (const auto& [function, file, line] : filed.suspects)
    suspects.push_back({{"function", function}, {"file", file}, {"line", line}});
  Json upstream;
  if (const auto& cause = filed.upstream) {
    const auto text_or_null = [](const std::string& text) {
      return text.empty() ? Json() : Json(text);
    };
    upstream = {{"cause", cause->name},
                {"thread", text_or_null(cause->thread)},
                {"workaround", text_or_null(cause->workaround)}};
  }
  return {
      {"law", law_name(finding.law())},
      {"severity", severity_names[static_cast<std::size_t>(finding.failure.severity())]},
      {"upstream", upstream},
      {"known", filed.known.has_value()},
      {"known_as", or_null(filed.known)},
      {"witnesses", filed.witnesses},
      {"needs_hook", filed.needs_hook},
      {"device", filed.device},
      {"fails", signature_of(finding.program, finding.failure)},
      {"follows", or_null(filed.follows)},
      {"flaky", finding.flaky},
      {"cut_short", finding.cut_short},
      {"message", describe_failure(filed.source, finding.failure)},
      {"program", format(finding.program)},
      {"ops", finding.program.operations.size()},
      {"file", or_null(filed.file)},
      {"suspects", suspects},
      {"first_difference", filed.first_difference.empty() ? Json() : Json(filed.first_difference)},
      {"before", filed.before.empty() ? Json() : Json(filed.before)},
      {"cpu_seconds_to_meet", finding.cpu_seconds_to_meet.value_or(finding.cpu_seconds)},
      {"cpu_seconds", finding.cpu_seconds}};
}

Json describe(const std::vector<FiledFinding>& findings) {
  Json described = Json::array();
  for (const FiledFinding& filed : findings) described.push_back(describe(filed));
  return described;
}

Json describe_findings(const Report& report) {
  Json described = describe(report.findings);
  for (std::size_t i = 0; i < report.findings.size(); ++i) {
    described[i]["subject"] = subject_of(report, report.findings[i]);
    described[i]["networks"] = architectures_of(report, i);
  }
  return described;
}

Json describe(const Coverage& coverage) {
  if (coverage.files.empty()) return nullptr;
  return {{"files", coverage.files},
          {"statements", coverage.statements},
          {"ran", coverage.ran},
          {"never_ran", coverage.never_ran}};
}

Json describe(const std::vector<Architecture>& rows) {
  Json described = Json::array();
  for (const Architecture& row : rows) {
    Json cells = Json::object();
    Json refusals = Json::object();
    Json findings = Json::object();
    for (const auto& [toggle, result, refusal, finding] : row.cells) {
      cells[toggle] = Cell::result_names[static_cast<std::size_t>(result)];
      if (!refusal.empty()) refusals[toggle] = refusal;
      if (finding) findings[toggle] = *finding;
    }
    described.push_back(
        {{"name", row.name},
         {"status", Architecture::status_names[static_cast<std::size_t>(row.status)]},
         {"reason", row.reason.empty() ? Json() : Json(row.reason)},
         {"entered", row.entered},
         {"cpu_seconds", row.cpu_seconds},
         {"coverage", describe(row.coverage)},
         {"cells", cells},
         {"refusals", refusals},
         {"findings", findings}});
  }
  return described;
}

Json describe_against(const Report& report) {
  if (!report.against) return nullptr;
  return {{"versions", report.against->versions},
          {"newly_broken", describe_findings(report)},
          {"fixed", describe(report.against->fixed)},
          {"failing_in_both", describe(report.against->failing_in_both)},
          {"changed_but_not_run", report.against->not_run}};
}

Json describe(const std::vector<ReplayedEntry>& entries) {
  const auto files_with = [&](WitnessStatus status) {
    Json files = Json::array();
    for (const ReplayedEntry& entry : entries) {
      if (entry.status == status) files.push_back(entry.file);
    }
    return files;
  };
  return {{"fixed", files_with(WitnessStatus::absent)},
          {"still_failing", files_with(WitnessStatus::present)},
          {"failing_differently", files_with(WitnessStatus::changed)}};
}

}  // namespace

std::string json_for(const Report& report) {
  const SearchStats& stats = report.search_stats;
  Json operations;
  for (std::size_t i = 0; i < operation_keywords.size(); ++i) {
    operations[std::string(operation_keywords[i])] = stats.run_stats.operations[i];
  }
  for (std::size_t i = 0; i < syntaxes().size(); ++i) {
    const std::size_t count = stats.run_stats.statements[i];
    const std::string keyword(syntaxes()[i].keyword);
    if (count > 0) operations[keyword] = operations.value(keyword, std::size_t{0}) + count;
  }
  Json programs = Json::object();
  for (const Profile profile : report.profiles)
    programs[std::string(profile_name(profile))] =
        stats.by_profile[static_cast<std::size_t>(profile)];
  const auto by_name = [](const std::map<Profile, std::string>& texts) {
    Json named = Json::object();
    for (const auto& [profile, text] : texts) named[std::string(profile_name(profile))] = text;
    return named;
  };
  Json pairs = Json::array();
  for (const ShownCell& cell : cells_of(report)) {
    pairs.push_back(
        {{"first", cell.first->title},
         {"second", cell.second->title},
         {"result", cell.result_name()},
         {"reason", cell.refusal.empty() ? Json() : Json(cell.refusal)},
         {"compared", cell.is_compared},
         {"alone", cell.fails_alone},
         {"finding", or_null(cell.finding)},
         {"file", cell.finding ? or_null(report.findings[*cell.finding].file) : Json()}});
  }
  const Json whole{{"subject", report.subject},
                   {"versions", report.versions},
                   {"device", report.device},
                   {"devices", by_name(report.devices)},
                   {"not_run", by_name(report.not_run)},
                   {"seed", or_null(report.seed)},
                   {"profile", report.is_search() ? Json(report.profile) : Json()},
                   {"stats",
                    {{"programs", stats.programs},
                     {"ops", stats.run_stats.total_operations()},
                     {"cpu_seconds", report.cpu_seconds},
                     {"ops_by_kind", operations},
                     {"programs_by_profile", programs},
                     {"refused", stats.run_stats.refused_statements},
                     {"unspecified", stats.run_stats.unspecified},
                     {"cut_short", stats.cut_short},
                     {"ops_lost", stats.operations_lost + stats.run_stats.lost},
                     {"share_lost", stats.share_lost()},
                     {"counts", stats.named(report.rules)}}},
                   {"notes", std::map(report.notes.begin(), report.notes.end())},
                   {"expired", report.expired},
                   {"changed", report.changed_entries},
                   {"entries", describe(report.entries)},
                   {"against", describe_against(report)},
                   {"not_exercised", not_exercised(report)},
                   {"coverage", describe(report.coverage)},
                   {"newly_broken", report.newly_broken},
                   {"fixed", report.fixed},
                   {"refusals", report.refusals},
                   {"pairs", pairs},
                   {"networks", describe(report.architectures)},
                   {"excused", report.assumed_causes},
                   {"findings", describe_findings(report)}};
  return text_of(whole, 2) + '\n';
}

}  // namespace hookproof
