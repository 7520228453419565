#include <nlohmann/json.hpp>
#include <ostream>

#include "model/format.h"
#include "properties/report/describe.h"
#include "properties/report/report.h"

namespace hookproof {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json(nullptr);
}

}  // namespace

void print_json(std::ostream& out, const Report& report) {
  Json findings = Json::array();
  for (const auto& [finding, source, file] : report.findings) {
    findings.push_back({{"law", law_name(finding.law())},
                        {"known", false},
                        {"flaky", finding.flaky},
                        {"message", describe_failure(source, finding.failure)},
                        {"program", format(finding.program)},
                        {"ops", finding.program.operations.size()},
                        {"file", or_null(file)},
                        {"cpu_seconds", finding.cpu_seconds}});
  }
  Json operations;
  for (std::size_t i = 0; i < action_names.size(); ++i) {
    operations[std::string(action_names[i])] = report.coverage.operations[i];
  }
  const Json whole{{"subject", report.subject},
                   {"versions", report.versions},
                   {"device", report.device},
                   {"seed", or_null(report.seed)},
                   {"stats",
                    {{"programs", report.programs},
                     {"ops", report.coverage.total_operations()},
                     {"cpu_seconds", report.cpu_seconds},
                     {"ops_by_kind", operations}}},
                   {"findings", findings}};
  // A file's name need not be UTF-8.
  out << whole.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace hookproof
