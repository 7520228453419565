#include "properties/report/json.h"

#include <ostream>

#include "model/text/format.h"
#include "properties/engine/search/notes.h"
#include "properties/report/describe.h"
#include "properties/report/report.h"
#include "properties/report/table.h"

namespace hookproof {

void print_json(std::ostream& out, const Report& report) {
  Json findings = Json::array();
  for (const auto& [finding, source, file, known, follows, device, witnesses, needs_hook] :
       report.findings) {
    findings.push_back({{"law", law_name(finding.law())},
                        {"known", known.has_value()},
                        {"known_as", or_null(known)},
                        {"witnesses", witnesses},
                        {"needs_hook", needs_hook},
                        {"device", device},
                        {"fails", signature_of(finding.program, finding.failure)},
                        {"follows", or_null(follows)},
                        {"flaky", finding.flaky},
                        {"message", describe_failure(source, finding.failure)},
                        {"program", format(finding.program)},
                        {"ops", finding.program.operations.size()},
                        {"file", or_null(file)},
                        {"cpu_seconds", finding.cpu_seconds}});
  }
  Json operations;
  for (std::size_t i = 0; i < operation_keywords.size(); ++i) {
    operations[std::string(operation_keywords[i])] = report.search_stats.run_stats.operations[i];
  }
  for (std::size_t i = 0; i < syntaxes().size(); ++i) {
    const std::size_t count = report.search_stats.run_stats.statements[i];
    const std::string keyword(syntaxes()[i].keyword);
    if (count > 0) operations[keyword] = operations.value(keyword, std::size_t{0}) + count;
  }
  Json programs = Json::object();
  for (const Profile profile : report.profiles) {
    programs[std::string(profile_name(profile))] =
        report.search_stats.by_profile[static_cast<std::size_t>(profile)];
  }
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
         {"compared", cell.is_compared},
         {"alone", cell.fails_alone},
         {"finding", or_null(cell.finding)},
         {"file", cell.finding ? or_null(report.findings[*cell.finding].file) : Json()}});
  }
  const Json whole{
      {"subject", report.subject},
      {"versions", report.versions},
      {"device", report.device},
      {"devices", by_name(report.devices)},
      {"not_run", by_name(report.not_run)},
      {"seed", or_null(report.seed)},
      {"profile", report.is_search() ? Json(report.profile) : Json()},
      {"stats",
       {{"programs", report.search_stats.programs},
        {"ops", report.search_stats.run_stats.total_operations()},
        {"cpu_seconds", report.cpu_seconds},
        {"ops_by_kind", operations},
        {"programs_by_profile", programs},
        {"refused", report.search_stats.run_stats.refused_statements},
        {"unspecified", report.search_stats.run_stats.unspecified},
        {"cut_short", report.search_stats.cut_short},
        {"ops_lost", report.search_stats.operations_lost + report.search_stats.run_stats.lost},
        {"share_lost", report.search_stats.share_lost()},
        {"counts", report.search_stats.named()}}},
      {"notes", std::map(report.notes.begin(), report.notes.end())},
      {"expired", report.expired},
      {"changed", report.changed_entries},
      {"pairs", pairs},
      {"findings", findings}};
  out << text_of(whole, 2) << '\n';
}

}  // namespace hookproof
