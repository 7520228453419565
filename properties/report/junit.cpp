#include <ostream>
#include <sstream>

#include "properties/report/describe.h"
#include "properties/report/report.h"

namespace hookproof {
namespace {

/// The length of the character at the front, or zero if XML cannot hold it.
std::size_t character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return lead >= 0x20 || lead == '\n' || lead == '\t' ? 1 : 0;
  const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || length > text.size()) return 0;
  for (const char byte : text.substr(1, length - 1)) {
    if ((static_cast<unsigned char>(byte) & 0xC0) != 0x80) return 0;
  }
  return text.starts_with("\xEF\xBF\xBE") || text.starts_with("\xEF\xBF\xBF") ? 0 : length;
}

/// Paths and a library's messages may hold any bytes.
std::string escaped(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const std::size_t length = character_length(text);
    if (length == 0) {
      safe += '?';
    } else if (std::string_view("<>&\"").find(text.front()) != std::string_view::npos) {
      safe += "&#" + std::to_string(static_cast<int>(text.front())) + ";";
    } else {
      safe += text.substr(0, length);
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return safe;
}

}  // namespace

void print_junit(std::ostream& out, const Report& report, const std::string& problem) {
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
  if (!problem.empty()) {
    add_case(report.seed ? "search" : "unsupported", "error", problem);
  } else if (report.seed && failures == 0) {
    add_case("search");
  }
  for (const std::string& file : report.passed) add_case(file);
  for (const FiledFinding& filed : report.findings) {
    std::ostringstream text;
    FiledFinding in_full = filed;
    in_full.follows.reset();
    print_finding(text, report, in_full);
    add_case(filed.file.value_or(std::string(law_name(filed.finding.law()))),
             filed.known ? "skipped" : "failure",
             (filed.known ? "Known: " : "") + describe_failure(filed.source, filed.finding.failure),
             text.str());
  }
  std::ostringstream summary;
  print_summary(summary, report);
  out << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n  <testsuite name=\""
      << escaped(report.subject) << "\" tests=\"" << count << "\" failures=\"" << failures
      << "\" errors=\"" << (problem.empty() ? 0 : 1) << "\" skipped=\"" << known << "\" time=\""
      << std::to_string(report.cpu_seconds) << "\">\n"
      << cases.str() << "    <system-out>" << escaped(summary.str())
      << "</system-out>\n  </testsuite>\n</testsuites>\n";
}

}  // namespace hookproof
