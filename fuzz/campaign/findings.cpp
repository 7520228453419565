#include "fuzz/campaign/findings.h"

#include <filesystem>

#include "fuzz/page/page.h"
#include "model/text/format.h"
#include "properties/command/recorded.h"
#include "properties/engine/search/finding.h"
#include "properties/engine/search/notes.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

std::optional<Source> source_in(const FindingRecord& recorded) {
  std::string text = recorded.program;
  if (text.empty()) {
    text = "hookproof 1\n";
    for (const std::string& line : recorded.lines) text += line == last_step ? "" : line + "\n";
  }
  try {
    return parse(format(parse(text).program, recorded.message));
  } catch (const ParseError&) {
    return std::nullopt;
  }
}

}  // namespace

Findings::Findings(Invocation& invocation, const Folder& folder, Record& record)
    : invocation_(invocation), folder_(folder), record_(record), watcher_(folder.findings) {
  record_.cured.clear();
  for (const FindingRecord& recorded : record_.findings) {
    if (recorded.flaky) intermittent_.insert(recorded.file);
    restore(recorded);
  }
  for (const ProgramFile& file : watcher_.take(invocation_.report.rules)) take(file, Age::old);
  update_record();
}

/// Rewrites a finding's file from the record if it was emptied or truncated, since a damaged file
/// might pass. A deleted file is not restored: deleting is how the user dismisses a finding.
void Findings::restore(const FindingRecord& recorded) {
  const std::string path = fs::path(folder_.findings) / fs::path(recorded.file).filename();
  const auto source = source_in(recorded);
  if (!source || !fs::exists(path) || !supports(invocation_.report.rules, source->program)) return;
  try {
    if (parse(read_bytes(path)).program == source->program) return;
  } catch (const ParseError&) {  // NOLINT(bugprone-empty-catch): the file is restored below.
  }
  const auto filed = invocation_.replay({path, *source}, true);
  if (!filed && !recorded.flaky) return;
  // Keep the damaged file, under a name that no campaign reads.
  fs::rename(path, path + ".damaged");
  keep_finding(invocation_, folder_, filed ? filed->finding : finding_in(*source, std::nullopt));
}

void Findings::take(const ProgramFile& file, Age age, double cpu_seconds) {
  const std::string name = fs::path(file.path).filename();
  // A program that passed when this run began and has now failed again is intermittent.
  if (age == Age::fresh && std::erase(record_.cured, name) > 0) intermittent_.insert(name);
  const bool is_flaky = is_recorded_as_flaky(file.source) || intermittent_.contains(name);
  FiledFinding filed{recorded_finding(file.source), file.source, file.path};
  filed.device = invocation_.worker_for(file).device();
  try {
    const auto seen = invocation_.replay(file, true);
    if (seen ? seen->known.has_value() : age == Age::old && !is_flaky) {
      if (seen) known_.insert(name);
      return record_.cured.push_back(name);
    }
    if (seen) filed = *seen;
    filed.finding.flaky |= !seen || is_flaky;
  } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): trust the file's comments.
  }
  filed.finding.cut_short = age == Age::pending && !filed.finding.flaky;
  filed.finding.cpu_seconds = cpu_seconds;
  if (const auto earlier = find_note(file.source, "passed with")) {
    filed.before = "The program in which it was found passed with " + *earlier + ".";
    if (*earlier == record_.earlier_libraries) invocation_.report.newly_broken.push_back(file.path);
  }
  const UpstreamCause* cause =
      invocation_.upstream.cause_of(filed.finding, invocation_.report.rules);
  has_own_ |= !cause || !cause->is_accepted;
  filed_.emplace(format(file.source.program), std::move(filed));
}

void Findings::collect(double cpu_seconds) {
  const auto files = watcher_.take(invocation_.report.rules);
  for (const ProgramFile& file : files) {
    if (!filed_.contains(format(file.source.program))) take(file, Age::fresh, cpu_seconds);
  }
  if (!files.empty()) update_record();
}

std::string Findings::collect_pending() {
  FolderWatcher pending(folder_.pending);
  for (const ProgramFile& file : pending.take(invocation_.report.rules)) take(file, Age::pending);
  auto damaged = watcher_.damaged();
  damaged.insert(pending.damaged().begin(), pending.damaged().end());
  return joined(damaged, "\n", [](const auto& path_and_cause) {
    return "hookproof: this is not a pass, because a failure that was saved cannot be run again. "
           "Mend or delete " +
           path_and_cause.second;
  });
}

std::vector<Finding> Findings::all() const {
  std::vector<Finding> found;
  found.reserve(filed_.size());
  for (const auto& [text, filed] : filed_) found.push_back(filed.finding);
  return found;
}

FiledFinding Findings::file(const Finding& finding) const {
  const auto found = filed_.find(format(finding.program));
  return found == filed_.end() ? invocation_.save(finding, folder_.findings) : found->second;
}

void Findings::update_record() {
  record_.findings.clear();
  for (const auto& group : group_findings(all(), invocation_.report.rules)) {
    for (const Finding& finding : group) {
      record_.findings.push_back(picture_of(file(finding), invocation_.report));
      record_.findings.back().follows = &finding != &group.front();
    }
  }
}

}  // namespace hookproof
