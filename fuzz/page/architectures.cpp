// The part of a page that has a row for each architecture, and their findings by cause.
#include "properties/report/architectures.h"

#include <ostream>

#include "fuzz/page/page.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

constexpr const char* style = R"(<style>
#rows { width: auto } #rows td, #rows th { padding: .15rem .5rem; white-space: nowrap }
#rows td.reason { white-space: normal; color: var(--dim) } #rows a { color: inherit }
#rows .known { background: var(--panel) } #rows .refused, #rows .untried { color: var(--dim) }
#filters label { display: inline-block; margin: 0 1rem .5rem 0 } tr:target { outline: 2px solid var(--plot) }
.places td { vertical-align: top; min-width: 9rem }
</style>)";

constexpr const char* script = R"(<script>
const [named, feature, result] = ["named", "feature", "result"].map((id) => document.getElementById(id));
function filter() {
  let shown = 0;
  for (const row of document.querySelectorAll("#rows tbody tr")) {
    const cells = [...row.querySelectorAll("td")].filter(
      (cell) => !feature.value || cell.dataset.feature === feature.value);
    row.hidden = !(row.cells[0].textContent.toLowerCase().includes(named.value.trim().toLowerCase())
      && cells.some((cell) => !result.value || cell.classList.contains(result.value)));
    shown += !row.hidden;
  }
  document.getElementById("shown").textContent = `${shown} shown`;
}
document.getElementById("filters").addEventListener("input", filter);
filter();
</script>
)";

void print_filters(std::ostream& out, const std::vector<std::string>& features) {
  out << "<div id='filters'><label>Name <input id='named' type='search'></label>"
         "<label>Feature <select id='feature'><option value=''>any";
  for (const std::string& name : features) out << "<option>" << escaped(name);
  out << "</select></label><label>Result <select id='result'><option value=''>any";
  for (const char* word :
       {"fails", "new", "wrong", "raises", "refused", "ok", "not-built", "not-reached"})
    out << "<option>" << word;
  out << "</select></label><output id='shown' class='dim'></output></div>";
}

void print_cell(std::ostream& out, const Report& report, const Architecture::Alone& cell) {
  const std::string_view result = Cell::result_names[static_cast<std::size_t>(cell.result)];
  out << "<td data-feature='" << escaped(cell.toggle) << "' class='" << result;
  if (!cell.finding) return void(out << "' title='" << escaped(cell.refusal) << "'>" << result);
  const bool is_known = report.findings[*cell.finding].known.has_value();
  out << (is_known ? " fails known" : " fails new differs") << "'><a href='#finding-"
      << *cell.finding << "'>" << result << "</a>" << (is_known ? " <small>known</small>" : "");
}

void print_row(std::ostream& out, const Report& report, const Architecture& row,
               const std::vector<std::string>& features) {
  out << "<tr><th>" << escaped(row.name);
  if (row.cells.empty()) {
    const std::string_view status =
        Architecture::status_names[static_cast<std::size_t>(row.status)];
    out << "<td class='reason " << status << "' colspan='" << features.size() + 1 << "'>" << status
        << (row.reason.empty() ? "" : ": ") << escaped(first_line(row.reason));
    if (!row.coverage.files.empty()) {
      out << "<details><summary>" << escaped(describe_coverage(row.coverage)) << "</summary><pre>"
          << escaped(joined(row.coverage.never_ran, "\n")) << "</pre></details>";
    }
    out << '\n';
    return;
  }
  out << "<td>" << static_cast<int>(100 * row.entered) << '%';
  for (const std::string& feature : features) {
    const auto cell = std::ranges::find(row.cells, feature, &Architecture::Alone::toggle);
    cell == row.cells.end() ? void(out << "<td>") : print_cell(out, report, *cell);
  }
  out << '\n';
}

void print_group(std::ostream& out, const Report& report, std::span<const FiledFinding> group) {
  out << "<article><h4>" << (group.front().known ? "Known: " : "") << escaped(title_of(group))
      << "</h4>";
  print_finding(out, picture_of(group.front(), report));
  out << "<div class='wide'><table class='places'><tr><th>Architecture<th>What happens<th>Look at";
  for (const FiledFinding& filed : group) {
    out << "<tr id='finding-" << &filed - report.findings.data() << "'><td>"
        << escaped(filed.architecture) << "<td><code>" << escaped(one_line(filed.finding.program))
        << "</code><br>" << escaped(describe_failure(filed.source, filed.finding.failure))
        << "<br><small>" << escaped(filed.file.value_or("")) << "</small><td><code>"
        << (filed.suspects.empty() ? "" : escaped(describe_suspect(filed.suspects.front())))
        << "</code>";
    if (!filed.script.empty() && &filed != group.data())
      out << "<details><summary>Script</summary><pre>" << escaped(filed.script)
          << "</pre></details>";
    out << '\n';
  }
  out << "</table></div></article>\n";
}

}  // namespace

void print_architectures(std::ostream& out, const Report& report) {
  const std::vector<std::string> features = features_of(report);
  out << style << "<h2>Architectures</h2>";
  for (const auto& [label, text] : describe_architectures(report)) {
    if (!label.empty() && !label.starts_with("not "))
      out << "<p class='dim'>" << label << ": " << escaped(text) << "</p>";
  }
  print_filters(out, features);
  out << "<div class='wide'><table id='rows'><thead><tr><th>Architecture<th>Entered";
  for (const std::string& feature : features) out << "<th>" << escaped(feature);
  out << "<tbody>";
  for (const Architecture& row : report.architectures) print_row(out, report, row, features);
  out << "</table></div>" << script;
  const auto groups = groups_across(report);
  if (!groups.empty()) out << "<h2>Causes</h2>";
  for (const auto& group : groups) print_group(out, report, group);
}

}  // namespace hookproof
