// The page of a campaign or of a check. Every string from outside goes through escaped().
#include "fuzz/page/page.h"

#include <cmath>
#include <filesystem>
#include <iomanip>
#include <sstream>

#include "properties/command/output.h"
#include "properties/report/describe.h"
#include "properties/report/table.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

constexpr const char* head = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<style>
:root { color-scheme: light dark; --ink: #1c2330; --dim: #5c6675; --line: #d5dae2; --paper: #fff;
  --panel: #f4f6f9; --bad: #b3261e; --bad-panel: #fde9e7; --good: #1b7340; --plot: #2457c5 }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ef; --dim: #9ba6b6; --line: #39424f;
  --paper: #14181f; --panel: #1e242e; --bad: #ff9d94; --bad-panel: #452220; --good: #6fd398; --plot: #8ab0ff } }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 62rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere }
h1 { margin-bottom: .2rem } h2 { margin-top: 2.2rem } h3 { margin: 0 0 .8rem; font-size: 1.05rem }
h4, figcaption, caption { margin: .8rem 0 .3rem; font-size: .9rem; font-weight: 600; text-align: left }
.bad { color: var(--bad) } .good { color: var(--good) } .dim, small { color: var(--dim) }
article { border: 1px solid var(--line); border-radius: 8px; padding: 1rem; margin: 1rem 0 }
summary { cursor: pointer; margin-top: .8rem } ol, ul { padding-left: 1.5rem } ol { margin: 0 }
.wide { overflow-x: auto } .pairs { width: auto } .pairs td, .pairs th { padding: .2rem .7rem }
.pairs td { white-space: nowrap } .pairs th { overflow-wrap: normal } .events { table-layout: fixed }
.columns { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(24rem, 100%), 1fr)); gap: 0 2rem; align-items: start }
.counts { columns: 17rem; column-gap: 2rem } .counts table { break-inside: avoid }
pre, code, .events td { font: 13px/1.5 ui-monospace, monospace }
pre { background: var(--panel); margin: 0; padding: .5rem; max-height: 24rem; overflow: auto; white-space: pre-wrap }
mark, .differs { background: var(--bad-panel); color: var(--bad) }
table { border-collapse: collapse; width: 100% } th { text-align: left; font-size: .9rem }
td, th { padding: .1rem .4rem; border-bottom: 1px solid var(--line) } .counts td + td { text-align: right; white-space: nowrap }
.chain { display: flex; flex-wrap: wrap; gap: .4rem; align-items: center; margin: .4rem 0 }
.chain div { border: 2px solid var(--dim); border-radius: 6px; padding: .1rem .6rem; text-align: center }
.chain small { display: block } .chain .module { background: var(--panel); border-radius: 0 }
.chain .removed { border-style: dashed } .chain .removed b { text-decoration: line-through }
.chain .blamed { border-color: var(--bad); background: var(--bad-panel) }
figure { margin: 0 } svg text { font-size: 11px; fill: var(--dim) } .grid { stroke: var(--line) }
polyline { fill: none; stroke: var(--plot); stroke-width: 2 } circle { fill: var(--plot) }
</style>
)";

void print_chain(std::ostream& out, const ChainPicture& chain) {
  out << "<div class='chain'>";
  for (const ChainLink& link : chain.links) {
    out << "<div class='" << (link.removed ? "removed" : "") << (link.blamed ? " blamed" : "")
        << "'><b>" << escaped(link.name) << "</b><small>"
        << (link.flags.empty() ? "no callback" : escaped(link.flags))
        << (link.removed ? ", removed" : "") << "</small></div>&rarr;";
  }
  out << "<div class='module'><b>" << escaped(chain.module)
      << "</b><small>module</small></div></div>\n";
}

/// Shows each group's first finding, with the others folded away below it.
void print_groups(std::ostream& out, const char* heading,
                  const std::vector<FindingRecord>& findings) {
  if (!findings.empty()) out << "<h2>" << heading << "</h2>";
  for (auto first = findings.begin(); first != findings.end();) {
    const auto end =
        std::find_if(first + 1, findings.end(), [](auto& other) { return !other.follows; });
    out << "<article>";
    print_finding(out, *first);
    if (++first != end) {
      out << "<details><summary>" << counted(static_cast<std::size_t>(end - first), "more program")
          << " with perhaps the same cause</summary>";
      for (; first != end; ++first) {
        out << "<article>";
        print_finding(out, *first);
        out << "</article>";
      }
      out << "</details>";
    }
    out << "</article>\n";
  }
}

void print_pairs(std::ostream& out, const Report& report) {
  const auto [rows, remarks, findings] = shown_table(report);
  if (rows.empty()) return;
  out << "<h2>Which toggles work together</h2><div class='wide'><table class='pairs'>";
  for (const auto& row : rows) {
    out << "<tr>";
    for (const std::string& cell : row) {
      const bool fails = cell.starts_with("wrong") || cell.starts_with("raises");
      const bool is_name = &row == rows.data() || &cell == row.data();
      out << (is_name ? "<th>" : fails ? "<td class='differs'>" : "<td>") << escaped(cell);
    }
  }
  out << "</table></div>";
  for (const std::string& remark : remarks) out << "<p class='dim'>" << escaped(remark) << "</p>";
  out << "<ol>";
  for (const std::size_t index : findings) {
    const FiledFinding& filed = report.findings[index];
    out << "<li><code>" << escaped(one_line(filed.finding.program)) << "</code>"
        << (filed.known ? " (known)" : "");
  }
  out << "</ol>\n";
}

std::vector<std::string> sentences_for(const std::vector<FiledFinding>& findings, bool only_known) {
  std::vector<std::string> sentences;
  for (const FiledFinding& filed : findings) {
    if (only_known && !filed.known) continue;
    sentences.push_back(describe_failure(filed.source, filed.finding.failure) + " (" +
                        filed.known.value_or(one_line(filed.finding.program)) + ")");
  }
  return sentences;
}

void print_heading(std::ostream& out, const std::string& subject, bool is_clean,
                   const std::string& verdict, bool has_script = false) {
  out << head << "<meta http-equiv='Content-Security-Policy' content=\"default-src 'none'; "
      << "style-src 'unsafe-inline'" << (has_script ? "; script-src 'unsafe-inline'" : "") << "\">"
      << "<title>hookproof: " << escaped(subject) << "</title>\n<h1>" << escaped(subject)
      << ": <span class='" << (is_clean ? "good" : "bad") << "'>" << verdict << "</span></h1>";
}

void print_list(std::ostream& out, const char* heading, const std::vector<std::string>& items) {
  if (items.empty()) return;
  out << "<h2>" << heading << "</h2><ul>";
  for (const std::string& item : items) out << "<li>" << escaped(item);
  out << "</ul>\n";
}

/// Rounds up to 2, 4, 6 or 10 times a power of ten, so that the middle grid line is round too.
double round_above(double number) {
  for (double power = 1;; power *= 10) {
    for (const double step : {2, 4, 6, 10}) {
      if (step * power >= number) return step * power;
    }
  }
}

std::string whole(double number) {
  return with_commas(static_cast<std::size_t>(std::llround(number)));
}

/// Formats a duration, as in `45 s`, `12 min` or `7.5 h`.
std::string describe_time(double seconds) {
  std::ostringstream text;
  text << std::setprecision(seconds < 10 ? 2 : 3);
  if (seconds < 180)
    text << seconds << " s";
  else if (seconds < 7200)
    text << seconds / 60 << " min";
  else
    text << seconds / 3600 << " h";
  return text.str();
}

/// Returns an HTML figure with an SVG line chart. Each point is a time in seconds and a value.
std::string chart(const std::string& title, const std::vector<std::pair<double, double>>& points) {
  constexpr double left = 64;
  constexpr double width = 380;
  constexpr double top = 10;
  constexpr double height = 130;
  double longest = 1;
  double highest = 0;
  for (const auto& [time, value] : points) {
    longest = std::max(longest, time);
    highest = std::max(highest, value);
  }
  if (highest == 0) return "";
  highest = round_above(highest);
  std::ostringstream out;
  out << std::fixed << std::setprecision(1) << "<figure><figcaption>" << escaped(title)
      << "</figcaption><svg viewBox='0 0 470 165' role='img' aria-label='" << escaped(title)
      << ", lastly " << whole(points.back().second) << "'>";
  for (const double share : {0.0, 0.5, 1.0}) {
    const double y = top + height * (1 - share);
    out << "<path class='grid' d='M" << left << ' ' << y << 'h' << width << "'/><text x='"
        << left - 6 << "' y='" << y + 4 << "' text-anchor='end'>" << whole(highest * share)
        << "</text><text x='" << left + width * share << "' y='158' text-anchor='middle'>"
        << describe_time(longest * share) << "</text>";
  }
  out << "<polyline points='";
  for (const auto& [time, value] : points) {
    out << left + width * time / longest << ',' << top + height * (1 - value / highest) << ' ';
  }
  out << "'/><circle r='3' cx='" << left + width * points.back().first / longest << "' cy='"
      << top + height * (1 - points.back().second / highest) << "'/></svg></figure>\n";
  return out.str();
}

void print_charts(std::ostream& out, const std::vector<Sample>& samples) {
  const auto over_time = [&](const char* title, std::size_t Sample::* count, bool as_rate) {
    std::vector<std::pair<double, double>> points;
    Sample before;
    for (const Sample& sample : samples) {
      const auto value = static_cast<double>(sample.*count);
      const double gain = std::max(0.0, value - static_cast<double>(before.*count));
      points.emplace_back(sample.seconds,
                          as_rate ? gain / std::max(sample.seconds - before.seconds, 0.1) : value);
      before = sample;
    }
    out << chart(title, points);
  };
  out << "<h2>Over time</h2><div class='columns'>";
  over_time("Coverage: marks of situations in the model", &Sample::situation_marks, false);
  over_time("Coverage: marks of the subject's code", &Sample::code_marks, false);
  over_time("Operations a second", &Sample::operations, true);
  over_time("Megabytes of the largest job", &Sample::megabytes, false);
  out << "</div>\n";
}

void print_counts(std::ostream& out, const NamedCounts& counts) {
  std::map<std::string, std::string> groups;
  for (const auto& [name, count] : counts) {
    const std::size_t slash = name.find('/');
    if (slash == std::string::npos) continue;
    groups[name.substr(0, slash)] +=
        "<tr><td>" + escaped(name.substr(slash + 1)) + "<td>" + with_commas(count);
  }
  out << "<h2>What was exercised</h2><div class='counts'>";
  for (const auto& [group, rows] : groups) {
    out << "<table><caption>" << escaped(group) << "</caption>" << rows << "</table>\n";
  }
  out << "</div>\n";
}

/// Returns the failing programs that a killed campaign saved after it last wrote its record.
std::vector<std::string> unrecorded(const Folder& folder, const Record& record) {
  std::vector<std::string> files;
  for (const std::string& part : {folder.findings, folder.pending}) {
    if (!fs::exists(part)) continue;
    for (const fs::path path : program_files(part)) {
      const std::string name = path.filename();
      const bool is_recorded =
          std::ranges::count(record.findings, name, &FindingRecord::file) > 0 ||
          std::ranges::count(record.cured, name) > 0;
      if (!is_recorded) files.push_back(path.parent_path().filename() / name);
    }
  }
  return files;
}

}  // namespace

void print_finding(std::ostream& out, const FindingRecord& finding) {
  out << "<h3>" << escaped(finding.message) << "</h3>";
  if (!finding.before.empty()) out << "<p>Before: " << escaped(finding.before) << "</p>";
  for (const std::string& line : finding.upstream) out << "<p>" << escaped(line) << "</p>";
  if (finding.flaky) out << "<p>This is flaky: it did not repeat in a fresh process.</p>";
  out << "<div class='columns'><div><h4>Program</h4><pre>";
  for (std::size_t i = 0; i < finding.lines.size(); ++i) {
    const std::string line = escaped(finding.lines[i]);
    out << (i == finding.failing_line ? "<mark>&gt; " + line + "</mark>" : "  " + line) << '\n';
  }
  out << "</pre></div><div><h4>On the marked line</h4><table "
         "class='events'><tr><th>Expected<th>Actual";
  for (const Row& row : finding.rows) {
    out << (row.differs ? "<tr class='differs'><td>" : "<tr><td>") << escaped(row.expected)
        << "<td>" << escaped(row.actual);
  }
  out << "</table></div></div>\n";
  if (!finding.chains.empty()) out << "<h4>The hooks that should be there, newest first</h4>";
  for (const ChainPicture& chain : finding.chains) print_chain(out, chain);
  if (!finding.first_difference.empty())
    out << "<p>It differs from the twin first in " << escaped(finding.first_difference) << ".</p>";
  if (!finding.suspects.empty())
    out << "<h4>Where to look, likeliest first</h4><ol class='suspects'>";
  for (const std::string& suspect : finding.suspects)
    out << "<li><code>" << escaped(suspect) << "</code>";
  if (!finding.suspects.empty()) out << "</ol>";
  if (!finding.script.empty())
    out << "<h4>A script that shows it</h4><pre class='script'>" << escaped(finding.script)
        << "</pre>";
  out << "<h4>Replay</h4><pre>" << escaped(finding.replay) << "</pre>\n";
}

std::string write_page(const Folder& folder, const Record& record) {
  const auto others = unrecorded(folder, record);
  const std::size_t findings = record.findings.size() + others.size();
  const Sample last = record.samples.empty() ? Sample{} : record.samples.back();
  const bool clean = findings == 0 && last.programs > 0;
  const std::string verdict = findings > 0 ? counted(findings, "finding")
                              : clean      ? "no new findings"
                                           : "nothing has run";
  std::ostringstream out;
  print_heading(out, record.subject, clean, verdict);
  out << "<p>" << counted(last.programs, "program") << " and "
      << counted(last.operations, "operation") << " in " << describe_time(last.seconds) << ", over "
      << counted(record.runs, "run") << ".<br><span class='dim'>" << escaped(record.tested)
      << ", on " << escaped(record.device) << ", profile " << escaped(record.profile)
      << ". Guided by " << escaped(record.feedback) << ".</span></p>\n";
  print_groups(out, "Findings", record.findings);
  print_list(out, "Failures that the next run will take up", others);
  print_charts(out, record.samples);
  print_list(out, "The model's code, and what never ran of it", record.coverage);
  print_list(out, "What was not exercised", record.not_exercised);
  print_counts(out, record.counts);
  print_list(out, "Earlier findings that pass now, or are known", record.cured);
  print_list(out, "Known bugs that the search went round", record.known);
  out << "</html>\n";
  std::string path = fs::path(folder.top) / "report.html";
  write_or_fail(path, out.str());
  return path;
}

std::string page_for(const Report& report) {
  const std::vector<FindingRecord> findings = pictures_of(report);
  const std::size_t count = report.findings.size() - report.known_findings();
  const bool has_rows = report.table.empty() && !report.architectures.empty();
  const char* noun = report.against ? "newly broken program" : "finding";
  std::ostringstream out;
  const std::string verdict = count > 0        ? counted(count, noun)
                              : report.against ? "nothing newly broken"
                                               : "no new findings";
  print_heading(out, report.subject, count == 0 && report.problem.empty(),
                count == 0 && !report.problem.empty() ? "not complete" : verdict, has_rows);
  out << "<p>" << escaped(describe_verdict(report)) << "<br><span class='dim'>"
      << escaped(describe_versions(report)) << ", on " << escaped(report.device) << ", profile "
      << escaped(report.profile) << (report.seed ? ", seed " + std::to_string(*report.seed) : "")
      << (report.against ? ", against " + escaped(report.against->versions) : "")
      << ".</span></p>\n";
  if (!report.problem.empty()) out << "<p class='bad'>" << escaped(report.problem) << "</p>";
  print_list(out, "Newly broken since the libraries have changed", report.newly_broken);
  print_list(out, "Fixed since the libraries have changed", report.fixed);
  print_pairs(out, report);
  print_groups(out, report.against ? "Newly broken" : "Findings", findings);
  if (has_rows) print_architectures(out, report);
  if (report.is_sweep) return out.str() + "</html>\n";
  if (report.against) {
    print_list(out, "Fixed", sentences_for(report.against->fixed, false));
    print_list(out, "Failing in both versions",
               sentences_for(report.against->failing_in_both, false));
  }
  if (!report.coverage.files.empty())
    out << "<p>" << escaped(describe_coverage(report.coverage)) << ".</p>";
  print_list(out, "Branches that never ran with a toggle on", report.coverage.never_ran);
  print_list(out, "What was not exercised", not_exercised(report));
  print_counts(out, report.search_stats.named(report.rules));
  print_list(out, "Known bugs that the search went round", sentences_for(report.findings, true));
  out << "</html>\n";
  return out.str();
}

std::string write_page(const Folder& folder, const Report& report) {
  std::string path = fs::path(folder.top) / "report.html";
  write_or_fail(path, page_for(report));
  return path;
}

}  // namespace hookproof
