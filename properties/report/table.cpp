#include "properties/report/table.h"

#include <algorithm>
#include <iomanip>
#include <numeric>

#include "properties/engine/shrink/pattern.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

using Result = Cell::Result;

/// A wider table on the terminal has numbers in place of its columns' names.
constexpr std::size_t widest_table = 110;
constexpr const char* how_to_read =
    "The row's toggle is enabled first, and then the column's. The diagonal has each toggle alone.";
constexpr const char* not_compared =
    "* Some checks were left out: neither toggle has a reference, no twin could follow, a `verify` "
    "could not tell, or rounding decides.";
constexpr const char* alone =
    "A number in parentheses is a finding that needs only one of the two toggles.";

bool uses(const Program& program, const ToggleInfo& toggle) {
  return std::ranges::any_of(program.operations, [&](const Operation& line) {
    return (*line.as<Statement>())["toggle"] == toggle.name;
  });
}

std::optional<std::size_t> finding_for(const Cell::Cause& cause, const Report& report) {
  std::optional<std::size_t> found;
  for (std::size_t i = 0; i < report.findings.size(); ++i) {
    const Program& program = report.findings[i].source.program;
    if (program == cause.program || (!found && contains(cause.program, program))) found = i;
  }
  return found;
}

/// Of a cell's failures, one that needs both toggles says the most.
void add_failure(ShownCell& shown, const Cell& cell, const Report& report) {
  const auto needs_both = [&](const Cell::Cause& cause) {
    return uses(cause.program, *shown.first) && uses(cause.program, *shown.second);
  };
  const auto own = std::ranges::find_if(cell.causes, needs_both);
  const Cell::Cause& cause = own == cell.causes.end() ? cell.causes.front() : *own;
  shown.result = cause.raises ? Result::raises : Result::wrong;
  shown.fails_alone = own == cell.causes.end() && shown.first != shown.second;
  shown.finding = finding_for(cause, report);
  for (const Cell::Cause& other : cell.causes) {
    const auto finding = finding_for(other, report);
    if (needs_both(other) && finding && finding != shown.finding &&
        std::ranges::count(shown.further, *finding) == 0) {
      shown.further.push_back(*finding);
    }
  }
}

/// Returns the cell with each finding added that enables its toggles, in its order, and no others.
/// Random programs find some that the cell's own programs do not.
Cell with_later_findings(Cell cell, const Report& report) {
  const auto& toggles = report.rules.network()->toggles;
  std::vector<std::string> wanted{toggles[cell.first].name};
  if (cell.second != cell.first) wanted.push_back(toggles[cell.second].name);
  for (const FiledFinding& filed : report.findings) {
    std::vector<std::string> used;
    for (const Operation& line : filed.source.program.operations) {
      const std::string& name = (*line.as<Statement>())["toggle"];
      if (!name.empty() && std::ranges::count(used, name) == 0) used.push_back(name);
    }
    if (used == wanted)
      cell.causes.push_back(
          {filed.source.program, filed.finding.failure.severity() == Severity::raises});
  }
  return cell;
}

bool is_ok_but_not_compared(const ShownCell& cell) {
  return cell.result == Result::ok && !cell.is_compared;
}

/// Numbers the cell's findings by their place in `numbered`, and appends those that are new.
std::string text_of(const ShownCell& cell, std::vector<std::size_t>& numbered) {
  const auto number_of = [&](std::size_t finding) {
    if (std::ranges::count(numbered, finding) == 0) numbered.push_back(finding);
    return std::to_string(1 + (std::ranges::find(numbered, finding) - numbered.begin()));
  };
  std::string text(cell.result_name());
  if (is_ok_but_not_compared(cell)) return text + "*";
  if (!cell.finding) return text;
  text += cell.fails_alone ? " (" + number_of(*cell.finding) + ")" : " " + number_of(*cell.finding);
  for (const std::size_t finding : cell.further) text += ", " + number_of(finding);
  return text;
}

std::vector<std::size_t> widths_of(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows.size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      widths[i] = std::max(widths[i], width_of(row[i]) + 2);
  }
  return widths;
}

}  // namespace

std::vector<ShownCell> cells_of(const Report& report) {
  std::vector<ShownCell> cells;
  for (const Cell& tried : report.table) {
    const Cell cell = with_later_findings(tried, report);
    const auto& toggles = report.rules.network()->toggles;
    ShownCell& shown = cells.emplace_back(ShownCell{&toggles[cell.first], &toggles[cell.second]});
    const auto is_opaque = [](const ToggleInfo* toggle) {
      return toggle->changes_output && !toggle->has_reference;
    };
    const bool are_opaque =
        cell.first != cell.second && is_opaque(shown.first) && is_opaque(shown.second);
    shown.is_compared = !are_opaque && !cell.has_gap;
    if (cell.programs_left == 0) shown.result = Result::ok;
    if (cell.is_excluded) shown.result = Result::excluded;
    if (!cell.causes.empty()) add_failure(shown, cell, report);
    if (!cell.refusal.empty() && (cell.causes.empty() || shown.fails_alone))
      shown = {shown.first, shown.second, Result::refused};
    shown.refusal = cell.refusal;
  }
  return cells;
}

void print_table(std::ostream& out, const Report& report) {
  if (report.table.empty()) return;
  auto [rows, remarks, findings] = shown_table(report);
  if (const auto wide = widths_of(rows);
      std::accumulate(wide.begin(), wide.end(), std::size_t{0}) > widest_table) {
    for (std::size_t i = 1; i < rows.size(); ++i) {
      rows[0][i] = "#" + std::to_string(i);
      rows[i][0] = rows[0][i] + " " + rows[i][0];
    }
  }
  const auto widths = widths_of(rows);
  for (const auto& row : rows) {
    std::string line = "  ";
    for (std::size_t i = 0; i < row.size(); ++i)
      line.append(row[i]).append(widths[i] - width_of(row[i]), ' ');
    out << line.substr(0, line.find_last_not_of(' ') + 1) << '\n';
  }
  out << '\n';
  for (const std::string& remark : remarks) out << "  " << remark << '\n';
  if (report.against && !report.against->failing_in_both.empty())
    out << "  A failure with no number is in both versions.\n";
  for (std::size_t i = 0; i < findings.size(); ++i) {
    const FiledFinding& filed = report.findings[findings[i]];
    out << "  " << std::left << std::setw(3) << i + 1 << std::right
        << one_line(filed.source.program) << (filed.known ? " (known)" : "") << '\n';
    if (filed.file) out << "     " << *filed.file << '\n';
  }
  out << '\n';
}

ShownTable shown_table(const Report& report) {
  if (report.table.empty()) return {};
  const std::vector<ShownCell> cells = cells_of(report);
  ShownTable table{.rows = {{""}}, .remarks = {how_to_read}, .findings = {}};
  for (const ShownCell& cell : cells) {
    if (cell.second == report.rules.network()->toggles.data()) {
      table.rows.front().push_back(cell.first->title);
      table.rows.push_back({cell.first->title});
    }
    table.rows.back().push_back(text_of(cell, table.findings));
  }
  if (std::ranges::any_of(cells, &ShownCell::fails_alone)) table.remarks.emplace_back(alone);
  if (std::ranges::any_of(cells, is_ok_but_not_compared)) table.remarks.emplace_back(not_compared);
  for (const std::string& refusal : report.refusals) table.remarks.push_back("Refused " + refusal);
  return table;
}

}  // namespace hookproof
