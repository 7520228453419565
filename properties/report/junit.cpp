#include <sstream>

#include "properties/report/describe.h"
#include "properties/report/report.h"

namespace hookproof {

std::string junit_for(const Report& report) {
  std::ostringstream cases;
  std::size_t count = 0;
  const auto add_case = [&](const std::string& name, std::string_view element = {},
                            const std::string& message = {}, const std::string& body = {}) {
    ++count;
    cases << "    <testcase classname=\"hookproof." << escaped(report.subject) << "\" name=\""
          << escaped(name) << "\">";
    if (!element.empty()) {
      cases << '<' << element << " message=\"" << escaped(message) << "\">" << escaped(body) << "</"
            << element << '>';
    }
    cases << "</testcase>\n";
  };

  const std::size_t known = report.known_findings();
  const std::size_t failures = report.findings.size() - known;
  if (!report.problem.empty()) {
    add_case(report.is_search() ? "search" : "unsupported", "error", report.problem);
  } else if (report.is_search() && failures == 0) {
    add_case("search");
  }
  for (const std::string& file : report.passed) add_case(file);
  std::size_t skipped = known;
  Words failing;
  for (const FiledFinding& filed : report.findings) failing.insert(filed.architecture);
  for (const Architecture& row : report.architectures) {
    if (row.status != Architecture::Status::checked) {
      ++skipped;
      add_case(row.name, "skipped", row.reason.empty() ? "it was not reached" : row.reason);
    } else if (report.table.empty() && !failing.contains(row.name)) {
      add_case(row.name);
    }
  }
  for (const FiledFinding& filed : report.findings) {
    FiledFinding in_full = filed;
    in_full.follows.reset();
    add_case(filed.file.value_or(std::string(law_name(filed.finding.law()))),
             filed.known ? "skipped" : "failure",
             (filed.known ? "Known: " : "") + describe_failure(filed.source, filed.finding.failure),
             describe_finding(report, in_full));
  }
  std::ostringstream out;
  out << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\""
      << escaped(report.subject) << "\" tests=\"" << count << "\" failures=\"" << failures
      << "\" errors=\"" << (report.problem.empty() ? 0 : 1) << "\" skipped=\"" << skipped
      << "\" time=\"" << std::to_string(report.cpu_seconds) << "\">\n"
      << cases.str() << "    <system-out>" << escaped(summary_for(report))
      << "</system-out>\n  </testsuite>\n</testsuites>\n";
  return out.str();
}

}  // namespace hookproof
