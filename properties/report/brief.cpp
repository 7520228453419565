// The report that a failing test shows.
#include <iomanip>
#include <sstream>

#include "model/program/printable.h"
#include "properties/report/describe.h"
#include "properties/report/report.h"

namespace hookproof {
namespace {

constexpr std::size_t groups_shown = 3;
constexpr std::size_t longest_line_bytes = 200;

std::string shortened(std::string text) {
  std::size_t end = std::min(text.find('\n'), longest_line_bytes);
  if (end >= text.size()) return text;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;  // This byte is inside a character.
  return text.substr(0, end) + " ...";
}

}  // namespace

std::string brief_for(const Report& report) {
  std::ostringstream text;
  text << describe_verdict(report) << '\n';
  std::size_t groups = 0;
  std::vector<std::string> others;
  for (const FiledFinding& filed : report.findings) {
    if (filed.known) continue;
    if (filed.follows || ++groups > groups_shown) {
      others.push_back("  " + std::string(law_name(filed.finding.law())) + ": " +
                       shortened(one_line(filed.finding.program)) +
                       (filed.architecture.empty() ? "" : ", on " + filed.architecture));
      continue;
    }
    text << '\n'
         << shortened(describe_failure(filed.source, filed.finding.failure)) << "\n  program "
         << shortened(one_line(filed.finding.program)) << '\n';
    if (!filed.suspects.empty())
      text << "  look at " << describe_suspect(filed.suspects.front()) << '\n';
    for (const auto& [label, words] : describe_upstream(filed))
      text << "  " << std::left << std::setw(8) << label << words << '\n';
    if (const auto& file = filed.file) {
      text << (report.command.empty() ? "  file    " + *file
                                      : "  replay  " + replay_command(report, filed))
           << '\n';
    }
  }
  text << '\n';
  if (!others.empty())
    text << "There " << (others.size() == 1 ? "is " : "are ") << others.size() << " more:\n"
         << joined(others, "\n") << "\n\n";
  text << "The test's output has the whole report.\n";
  return printable(text.str());
}

}  // namespace hookproof
