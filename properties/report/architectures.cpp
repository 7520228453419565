#include "properties/report/architectures.h"

#include <algorithm>
#include <iomanip>
#include <ostream>
#include <sstream>

#include "properties/report/describe.h"
#include "properties/report/table.h"

namespace hookproof {
namespace {

using Status = Architecture::Status;

constexpr double good_share = 0.9;
constexpr std::size_t names_in_a_line = 4;
constexpr std::size_t words_in_a_key = 8;

/// Returns the first few plain words, so that names, shapes and numbers make no difference.
std::string gist_of(const std::string& message) {
  std::istringstream words(first_line(message));
  std::string gist;
  std::size_t count = 0;
  for (std::string word; count < words_in_a_key && words >> word;) {
    const bool is_plain = std::ranges::all_of(word, [](char c) { return c >= 'a' && c <= 'z'; });
    if (!is_plain && !word.ends_with("Error:")) continue;
    gist += word + " ";
    ++count;
  }
  return gist;
}

Coverage coverage_of(const std::vector<Architecture>& rows) {
  Coverage all{.files = "the models' files"};
  for (const Architecture& row : rows) {
    all.statements += row.coverage.statements;
    all.ran += row.coverage.ran;
  }
  return all;
}

std::string toggles_of(const Program& program) {
  std::vector<std::string> names;
  for (const Operation& line : program.operations) {
    const std::string& name = (*line.as<Statement>())["toggle"];
    if (!name.empty() && std::ranges::count(names, name) == 0) names.push_back(name);
  }
  std::string toggles = names.empty() ? "no toggle" : joined(names, " and ");
  const Statement& first = *program.operations.front().as<Statement>();
  if (!first.is(NetworkLine::configure)) return toggles;
  const auto last_name = [](std::string_view word) {
    word = word.substr(0, word.find('='));
    return word.substr(word.rfind('.') + 1);
  };
  return toggles + " under " + joined(split(first["options"]), " and ", last_name);
}

/// Findings on two architectures have one cause if the same toggles fail in the same way.
std::string cause_across(const FiledFinding& filed) {
  if (filed.upstream) return filed.upstream->name;
  const Failure& failure = filed.finding.failure;
  const std::string kind(failure.wrong_kind());
  const std::string how = kind.empty()       ? gist_of(failure.actual.message)
                          : kind == "effect" ? gist_of(failure.phrase)
                                             : kind;
  return filed.known.value_or("") + " " + toggles_of(filed.finding.program) + ": " + how;
}

std::vector<std::string> names_in(std::span<const FiledFinding> group) {
  Words names;
  for (const FiledFinding& filed : group) names.insert(filed.architecture);
  return {names.begin(), names.end()};
}

/// Joins an architecture's later result to its row. Its findings begin at `first`.
void add_row(std::vector<Architecture>& rows, Architecture row, std::size_t first) {
  for (Architecture::Alone& cell : row.cells) {
    if (cell.finding) *cell.finding += first;
  }
  if (rows.empty() || rows.back().name != row.name) return rows.push_back(std::move(row));
  Architecture& earlier = rows.back();
  earlier.has_pairs = row.has_pairs;
  earlier.coverage = row.coverage;
  earlier.cpu_seconds += row.cpu_seconds;
  if (row.status != Status::checked)
    std::tie(earlier.status, earlier.reason) = std::tie(row.status, row.reason);
  for (std::size_t i = 0; i < std::min(row.cells.size(), earlier.cells.size()); ++i) {
    if (!earlier.cells[i].finding && row.cells[i].finding) earlier.cells[i] = row.cells[i];
  }
}

void print_group(std::ostream& out, const Report& report, std::span<const FiledFinding> group) {
  FiledFinding first = group.front();
  first.known.reset();
  out << "== " << title_of(group) << "\n\n" << describe_finding(report, first);
  std::size_t width = 0;
  for (const FiledFinding& filed : group) width = std::max(width, width_of(filed.architecture));
  for (const FiledFinding& filed : group.subspan(1)) {
    out << "  " << std::left << std::setw(static_cast<int>(width) + 2) << filed.architecture
        << std::right
        << (filed.suspects.empty() ? one_line(filed.finding.program)
                                   : describe_suspect(filed.suspects.front()))
        << '\n';
  }
  if (group.size() > 1) out << '\n';
}

std::string results_of(const Report& report, const std::string& toggle) {
  std::array<std::size_t, Cell::result_names.size()> counts{};
  for (const Architecture& row : report.architectures) {
    for (const Architecture::Alone& cell : row.cells)
      counts[static_cast<std::size_t>(cell.result)] += cell.toggle == toggle ? 1 : 0;
  }
  std::vector<std::string> parts;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] > 0)
      parts.push_back(with_commas(counts[i]) + " " + std::string(Cell::result_names[i]));
  }
  return joined(parts);
}

}  // namespace

void fill_in_cells(Report& report, bool has_general_causes) {
  const auto is_left_out = [&](std::size_t finding) {
    const auto& cause = report.findings[finding].upstream;
    return !has_general_causes && cause && cause->is_accepted && cause->is_general();
  };
  for (const ShownCell& cell : cells_of(report)) {
    if (cell.first != cell.second) continue;
    auto& alone = report.architectures.front().cells.emplace_back(
        Architecture::Alone{cell.first->title, cell.result, cell.refusal, cell.finding});
    if (!cell.finding || !is_left_out(*cell.finding)) continue;
    alone = {cell.first->title, cell.refusal.empty() ? Cell::Result::ok : Cell::Result::refused,
             cell.refusal};
    const auto own = std::ranges::find_if_not(cell.further, is_left_out);
    if (own == cell.further.end()) continue;
    const bool raises = report.findings[*own].finding.failure.severity() == Severity::raises;
    alone = {cell.first->title, raises ? Cell::Result::raises : Cell::Result::wrong, cell.refusal,
             *own};
  }
}

void add_results(Report& report, std::vector<Report> results) {
  std::vector<FiledFinding> found;
  for (Report& result : results) {
    report.search_stats.merge(result.search_stats);
    report.assumed_causes.merge(result.assumed_causes);
    std::ranges::move(result.newly_broken, std::back_inserter(report.newly_broken));
    std::ranges::move(result.fixed, std::back_inserter(report.fixed));
    add_row(report.architectures, result.architectures.front(), found.size());
    std::ranges::move(result.findings, std::back_inserter(found));
  }
  std::map<std::string, std::vector<std::size_t>> by_cause;
  for (std::size_t i = 0; i < found.size(); ++i) by_cause[cause_across(found[i])].push_back(i);
  const auto severity_of = [&](std::size_t i) { return found[i].finding.failure.severity(); };
  std::vector<std::vector<std::size_t>> groups;
  for (auto& [cause, group] : by_cause) {
    std::ranges::stable_sort(group, {}, severity_of);
    groups.push_back(std::move(group));
  }
  std::ranges::stable_sort(groups, {}, [&](const auto& group) {
    return std::tuple(found[group[0]].known.has_value(), severity_of(group[0]), -std::ssize(group));
  });
  std::vector<std::size_t> places(found.size());
  for (const auto& group : groups) {
    const std::size_t first = report.findings.size();
    std::map<std::pair<std::string, std::string>, std::size_t> seen;
    for (const std::size_t i : group) {
      // A later search of an architecture meets its earlier findings again.
      const auto [place, is_new] = seen.try_emplace(
          {found[i].architecture, one_line(found[i].finding.program)}, report.findings.size());
      places[i] = place->second;
      if (places[i] != first) found[i].follows = first;
      if (is_new) report.findings.push_back(std::move(found[i]));
    }
  }
  for (Architecture& row : report.architectures) {
    for (Architecture::Alone& cell : row.cells) {
      if (cell.finding) cell.finding = places[*cell.finding];
    }
  }
}

std::vector<std::span<const FiledFinding>> groups_across(const Report& report) {
  std::vector<std::span<const FiledFinding>> groups;
  for (const FiledFinding& filed : report.findings) {
    if (filed.architecture.empty()) continue;
    if (!filed.follows) groups.emplace_back(&filed, 0);
    groups.back() = {groups.back().data(), groups.back().size() + 1};
  }
  return groups;
}

std::vector<std::string> architectures_of(const Report& report, std::size_t finding) {
  if (report.findings[finding].architecture.empty()) {
    return {report.is_one_architecture() ? report.architectures.front().name : report.subject};
  }
  const auto rest =
      std::span(report.findings).subspan(report.findings[finding].follows.value_or(finding));
  const auto end = std::find_if(rest.begin() + 1, rest.end(), [](auto& f) { return !f.follows; });
  return names_in({rest.begin(), end});
}

std::string title_of(std::span<const FiledFinding> group) {
  const FiledFinding& first = group.front();
  const auto severity = static_cast<std::size_t>(first.finding.failure.severity());
  return (first.upstream ? first.upstream->name : toggles_of(first.finding.program)) + " (" +
         std::string(severity_names[severity]) + "), on " +
         counted(names_in(group).size(), "architecture");
}

std::vector<std::string> features_of(const Report& report) {
  std::vector<std::string> names;
  for (const Architecture& row : report.architectures) {
    for (const Architecture::Alone& cell : row.cells) {
      if (std::ranges::count(names, cell.toggle) == 0) names.push_back(cell.toggle);
    }
  }
  return names;
}

void print_groups_across(std::ostream& out, const Report& report) {
  bool has_listed = false;
  for (const auto& group : groups_across(report)) {
    if (!group.front().known || report.shows_details) {
      print_group(out, report, group);
      continue;
    }
    if (!std::exchange(has_listed, true)) out << "Known causes, which --details shows in full:\n";
    std::vector<std::string> names = names_in(group);
    if (names.size() > names_in_a_line) {
      names.resize(names_in_a_line - 1);
      names.emplace_back("...");
    }
    out << "  " << title_of(group) << ": " << joined(names) << '\n';
  }
  if (has_listed) out << '\n';
}

std::vector<std::pair<std::string, std::string>> describe_architectures(const Report& report) {
  const auto& rows = report.architectures;
  std::vector<std::pair<std::string, std::string>> lines;
  const auto count = [&](const auto& holds) {
    return static_cast<std::size_t>(std::ranges::count_if(rows, holds));
  };
  if (report.is_one_architecture()) {
    lines.emplace_back("entered", std::to_string(static_cast<int>(100 * rows.front().entered)) +
                                      "% of the modules that have weights");
  } else if (!rows.empty()) {
    const std::size_t checked = count([](auto& row) { return row.status == Status::checked; });
    const std::size_t whole = count([](auto& row) { return row.entered >= good_share; });
    lines.emplace_back(report.is_sweep ? "checked" : "changed",
                       with_commas(checked) + " of " + counted(rows.size(), "architecture") +
                           ". The calls of " + with_commas(whole) +
                           " enter at least 90% of the modules that have weights");
    for (const std::string& toggle : features_of(report))
      lines.emplace_back("", toggle + ": " + results_of(report, toggle));
    const std::size_t paired = count([](auto& row) { return row.has_pairs; });
    lines.emplace_back("pairs", paired > 0 ? "tried on " + counted(paired, "architecture")
                                           : "not tried: each toggle ran alone. A sweep with "
                                             "--seconds goes on to pairs and random programs");
    if (const Coverage all = coverage_of(rows); all.statements > 0)
      lines.emplace_back("coverage", describe_coverage(all));
    const std::size_t unbuilt = count([](auto& row) { return row.status == Status::not_built; });
    const bool lists_all = report.shows_details || unbuilt <= names_in_a_line;
    if (!lists_all)
      lines.emplace_back("not built", with_commas(unbuilt) + ", which --details lists");
    for (const Architecture& row : rows) {
      if (row.status == Status::not_built && lists_all)
        lines.emplace_back("not built", row.name + ": " + row.reason);
      if (row.status == Status::not_reached && !row.reason.empty())
        lines.emplace_back("not checked", row.name + ": " + first_line(row.reason));
    }
  }
  if (!report.assumed_causes.empty())
    lines.emplace_back("excused", "the libraries' known causes " + joined(report.assumed_causes));
  return lines;
}

}  // namespace hookproof
