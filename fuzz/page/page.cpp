// hookproof report. Every string from the record goes through escaped().
#include "fuzz/page/page.h"

#include <filesystem>
#include <iostream>
#include <sstream>

#include "properties/command/output.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

constexpr const char* head = R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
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
article.follows { margin-left: 2rem }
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

void print_finding(std::ostream& out, const FindingRecord& finding) {
  out << "<article class='" << (finding.follows ? "follows" : "") << "'><h3>"
      << (finding.follows ? "Perhaps the same cause. " : "") << escaped(finding.message) << "</h3>";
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
  out << "<h4>Replay</h4><pre>" << escaped(finding.replay) << "</pre></article>\n";
}

void print_list(std::ostream& out, const char* heading, const std::vector<std::string>& items) {
  if (items.empty()) return;
  out << "<h2>" << heading << "</h2><ul>";
  for (const std::string& item : items) out << "<li>" << escaped(item);
  out << "</ul>\n";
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
    for (const fs::path path :
         fs::exists(part) ? program_files(part) : std::vector<std::string>{}) {
      const std::string name = path.filename();
      if (std::ranges::count(record.findings, name, &FindingRecord::file) +
              std::ranges::count(record.cured, name) ==
          0) {
        files.push_back(path.parent_path().filename() / name);
      }
    }
  }
  return files;
}

}  // namespace

std::string write_page(const Folder& folder, const Record& record) {
  const auto others = unrecorded(folder, record);
  const std::size_t findings = record.findings.size() + others.size();
  const Sample last = record.samples.empty() ? Sample{} : record.samples.back();
  const bool clean = findings == 0 && last.programs > 0;
  const std::string verdict = findings > 0 ? counted(findings, "finding")
                              : clean      ? "no new findings"
                                           : "nothing has run";
  std::ostringstream out;
  out << head << "<title>hookproof: " << escaped(record.subject) << "</title>\n<h1>"
      << escaped(record.subject) << ": <span class='" << (clean ? "good" : "bad") << "'>" << verdict
      << "</span></h1><p>" << counted(last.programs, "program") << " and "
      << counted(last.operations, "operation") << " in " << describe_time(last.seconds) << ", over "
      << counted(record.runs, "run") << ".<br><span class='dim'>" << escaped(record.tested)
      << ", on " << escaped(record.device) << ", profile " << escaped(record.profile)
      << ". Guided by " << escaped(record.feedback) << ".</span></p>\n";
  if (!record.findings.empty()) out << "<h2>Findings</h2>";
  for (const FindingRecord& finding : record.findings) print_finding(out, finding);
  print_list(out, "Failures that the next run will take up", others);
  print_charts(out, record.samples);
  print_counts(out, record.counts);
  print_list(out, "Earlier findings that pass now, or are known", record.cured);
  print_list(out, "Known bugs that the search went round", record.known);
  out << "</html>\n";
  std::string path = fs::path(folder.top) / "report.html";
  write_or_fail(path, out.str());
  return path;
}

int report_campaign(const Options& options) {
  const Folder folder(options.out);
  std::cout << write_page(folder, folder.existing_record()) << '\n';
  return exit_code::clean;
}

}  // namespace hookproof
