// What a sweep keeps of each architecture's check. It is JSON, since a cluster's worker may have
// another build.
#include <filesystem>

#include "properties/report/architectures.h"
#include "properties/report/json.h"

namespace hookproof {
namespace {

Json encode(const Step& step) {
  Json observations = Json::array();
  for (const auto& [kind, about, value] : step.observations)
    observations.push_back(Json::array({kind, about, value}));
  return Json::array({step.outcome, step.message, step.origin, observations});
}

Step decode_step(const Json& json) {
  Step step;
  json.at(0).get_to(step.outcome);
  json.at(1).get_to(step.message);
  json.at(2).get_to(step.origin);
  for (const Json& each : json.at(3))
    step.observations.push_back({each.at(0), each.at(1), each.at(2)});
  return step;
}

Json encode(const FiledFinding& filed, const std::string& text) {
  const Failure& failure = filed.finding.failure;
  Json suspects = Json::array();
  for (const auto& [function, file, line] : filed.suspects)
    suspects.push_back(Json::array({function, file, line}));
  return {{"text", text},
          {"file", std::filesystem::path(filed.file.value_or("")).filename().string()},
          {"known", filed.known.value_or("")},
          {"cause", filed.upstream ? filed.upstream->name : ""},
          {"device", filed.device},
          {"before", filed.before},
          {"suspects", suspects},
          {"first_difference", filed.first_difference},
          {"script", filed.script},
          {"flaky", filed.finding.flaky},
          {"cut_short", filed.finding.cut_short},
          {"cpu_seconds", filed.finding.cpu_seconds},
          {"law", failure.law},
          {"symptom", failure.symptom},
          {"phrase", failure.phrase},
          {"step", failure.step},
          {"expected", encode(failure.expected)},
          {"actual", encode(failure.actual)}};
}

FiledFinding decode_finding(const Json& json) {
  const Source source = parse(json.at("text").get<std::string>());
  const Failure failure{.law = json.at("law"),
                        .symptom = json.at("symptom"),
                        .phrase = json.at("phrase"),
                        .step = json.at("step"),
                        .expected = decode_step(json.at("expected")),
                        .actual = decode_step(json.at("actual"))};
  FiledFinding filed{
      {source.program, failure, json.at("flaky"), json.at("cut_short"), json.at("cpu_seconds")},
      source,
      json.at("file").get<std::string>()};
  if (const std::string known = json.at("known"); !known.empty()) filed.known = known;
  if (const std::string cause = json.at("cause"); !cause.empty()) filed.upstream = {cause, ""};
  json.at("device").get_to(filed.device);
  json.at("before").get_to(filed.before);
  json.at("first_difference").get_to(filed.first_difference);
  json.at("script").get_to(filed.script);
  for (const Json& each : json.at("suspects"))
    filed.suspects.push_back({each.at(0), each.at(1), each.at(2)});
  return filed;
}

}  // namespace

std::string result_text(const Report& report, const std::vector<std::string>& texts) {
  const Architecture& row = report.architectures.front();
  Json cells = Json::array();
  for (const auto& [toggle, result, refusal, finding] : row.cells)
    cells.push_back(Json::array({toggle, result, refusal, finding ? Json(*finding) : Json()}));
  Json findings = Json::array();
  for (std::size_t i = 0; i < texts.size(); ++i)
    findings.push_back(encode(report.findings[i], texts[i]));
  const auto& [files, statements, ran, never_ran] = report.coverage;
  return text_of({{"name", row.name},
                  {"coverage", Json::array({files, statements, ran, never_ran})},
                  {"newly_broken", report.newly_broken},
                  {"fixed", report.fixed},
                  {"status", row.status},
                  {"reason", row.reason},
                  {"entered", row.entered},
                  {"has_pairs", row.has_pairs},
                  {"cells", cells},
                  {"findings", findings},
                  {"assumed", report.assumed_causes},
                  {"counts", report.search_stats.named({})},
                  {"cpu_seconds", report.cpu_seconds}});
}

Report read_result(const std::string& text, std::vector<std::string>& texts) {
  const Json json = Json::parse(text);
  Report report;
  Architecture& row = report.architectures.emplace_back(
      Architecture{json.at("name"), json.at("status"), json.at("reason"), json.at("entered")});
  row.has_pairs = json.at("has_pairs");
  const Json& coverage = json.at("coverage");
  row.coverage = {coverage.at(0), coverage.at(1), coverage.at(2),
                  coverage.at(3).get<std::vector<std::string>>()};
  json.at("newly_broken").get_to(report.newly_broken);
  json.at("fixed").get_to(report.fixed);
  for (const Json& each : json.at("cells")) {
    row.cells.push_back({each.at(0), each.at(1), each.at(2)});
    if (!each.at(3).is_null()) row.cells.back().finding = each.at(3).get<std::size_t>();
  }
  for (const Json& each : json.at("findings")) {
    report.findings.emplace_back(decode_finding(each)).architecture = row.name;
    texts.push_back(each.at("text"));
  }
  json.at("assumed").get_to(report.assumed_causes);
  report.search_stats = SearchStats::from(json.at("counts").get<NamedCounts>(), {});
  report.cpu_seconds = row.cpu_seconds = json.at("cpu_seconds");
  return report;
}

}  // namespace hookproof
