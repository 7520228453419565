// A report for a project's docs or for a pull request. A user's text never becomes markup.
#include <sstream>

#include "model/program/printable.h"
#include "model/text/format.h"
#include "properties/report/architectures.h"
#include "properties/report/describe.h"
#include "properties/report/table.h"

namespace hookproof {
namespace {

void print_item(std::ostream& out, std::size_t number, const FiledFinding& filed) {
  // The sentence begins with the law's name in backticks, which is our own markup.
  const std::string sentence = describe_failure(filed.source, filed.finding.failure);
  const std::size_t own = sentence.starts_with("Law `") ? sentence.find(':') + 1 : 0;
  out << '\n'
      << number << ". " << sentence.substr(0, own) << markdown_text(sentence.substr(own)) << "\n\n";
  // An indented block of code has no fence that a name could close.
  const Program& program = filed.source.program;
  for (const std::string& line : format_declarations(program))
    out << "        " << printable(line) << '\n';
  for (const Operation& line : program.operations)
    out << "        " << printable(format_operation(program.modules, line)) << '\n';
  if (filed.upstream) out << '\n';
  for (const auto& [label, text] : describe_upstream(filed))
    out << "    - " << label << ": " << markdown_text(text) << '\n';
}

std::string grid_for(const Report& report, const ShownTable& table) {
  std::ostringstream out;
  for (const auto& row : table.rows) {
    const bool is_first = &row == table.rows.data();
    for (std::size_t i = 0; i < row.size(); ++i) {
      const bool is_ours = i > 0 && !is_first && !row[i].ends_with('*');
      out << "| " << (is_ours ? row[i] : markdown_text(row[i])) << ' ';
    }
    out << "|\n";
    for (std::size_t i = 0; is_first && i < row.size(); ++i) out << "|---";
    if (is_first) out << "|\n";
  }
  out << '\n'
      << table.remarks.front() << " Checked by hookproof with "
      << markdown_text(describe_versions(report)) << ", on the device " << report.device << ".\n";
  for (std::size_t i = 1; i < table.remarks.size(); ++i)
    out << '\n' << markdown_text(table.remarks[i]) << '\n';
  for (std::size_t i = 0; i < table.findings.size(); ++i)
    print_item(out, i + 1, report.findings[table.findings[i]]);
  // A finding that needs three toggles, or none, has no cell.
  std::size_t number = table.findings.size();
  for (std::size_t i = 0; i < report.findings.size() && !report.against; ++i) {
    if (report.findings[i].known || std::ranges::count(table.findings, i) > 0) continue;
    if (number == table.findings.size()) out << "\nThese findings are in no cell:\n";
    print_item(out, ++number, report.findings[i]);
  }
  if (!report.problem.empty() && !report.against)
    out << '\n' << markdown_text(report.problem) << '\n';
  return out.str();
}

void print_groups(std::ostream& out, const Report& report) {
  std::size_t number = 0;
  for (const FiledFinding& filed : report.findings) {
    if (filed.known || !filed.architecture.empty()) continue;
    if (number == 0) out << (report.against ? "\n### Newly broken\n" : "\n### Findings\n");
    print_item(out, ++number, filed);
    out << '\n';
    if (filed.follows) out << "    - Perhaps the same cause as the one before\n";
    if (!filed.first_difference.empty())
      out << "    - Differs first in " << markdown_text(filed.first_difference) << '\n';
    for (std::size_t i = 0; i < std::min(filed.suspects.size(), suspects_shown); ++i)
      out << "    - Look at " << markdown_text(describe_suspect(filed.suspects[i])) << '\n';
    if (!filed.before.empty()) out << "    - Before: " << markdown_text(filed.before) << '\n';
    if (filed.file) out << "    - Saved as " << markdown_text(filed.file.value_or("")) << '\n';
  }
}

void print_architectures(std::ostream& out, const Report& report) {
  if (!report.table.empty() || report.architectures.empty()) return;
  out << '\n';
  for (const auto& [label, text] : describe_architectures(report))
    out << (label.empty() ? "  - " : "- " + label + ": ") << markdown_text(text) << '\n';
  for (const auto& group : groups_across(report)) {
    const bool is_known = group.front().known.has_value();
    out << "\n### " << (is_known ? "Known: " : "") << markdown_text(title_of(group)) << '\n';
    print_item(out, 1, group.front());
    out << "\n| Architecture | Look at | Program | File |\n|---|---|---|---|\n";
    for (const FiledFinding& filed : group) {
      const std::string place = filed.suspects.empty() ? "" : describe_suspect(filed.suspects[0]);
      for (const std::string& cell :
           {filed.architecture, place, one_line(filed.finding.program), filed.file.value_or("")})
        out << "| " << markdown_text(cell) << ' ';
      out << "|\n";
    }
  }
}

void print_old(std::ostream& out, const char* heading, const std::vector<FiledFinding>& findings) {
  if (findings.empty()) return;
  out << "\n<details><summary>" << heading << ": " << findings.size() << "</summary>\n";
  for (std::size_t i = 0; i < findings.size(); ++i) print_item(out, i + 1, findings[i]);
  out << "\n</details>\n";
}

}  // namespace

std::string markdown_for(const Report& report) {
  const ShownTable table = shown_table(report);
  if (!table.rows.empty() && !report.against) return grid_for(report, table);
  std::ostringstream out;
  out << "## hookproof\n\n"
      << markdown_text(describe_verdict(report)) << "\n\nChecked with "
      << markdown_text(describe_versions(report));
  if (report.against) out << ", against " << markdown_text(report.against->versions);
  out << ".\n";
  if (!report.problem.empty()) out << '\n' << markdown_text(report.problem) << '\n';
  print_groups(out, report);
  print_architectures(out, report);
  if (report.against) {
    if (!report.against->not_run.empty())
      out << "\nNo program ran these changed files: "
          << markdown_text(joined(report.against->not_run)) << '\n';
    print_old(out, "Fixed", report.against->fixed);
    print_old(out, "Failing in both versions", report.against->failing_in_both);
  }
  if (!table.rows.empty()) out << "\n### The table\n\n" << grid_for(report, table);
  return out.str();
}

}  // namespace hookproof
