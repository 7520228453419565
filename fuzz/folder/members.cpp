#include "fuzz/folder/members.h"

#include <cmath>

#include "properties/command/sweep.h"
#include "properties/report/architectures.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;
using Status = Architecture::Status;

/// A failure that is not shrunk yet comes before any growth.
constexpr double priority_of_shrinking = 1e9;

std::string outdated_result(const Member& member) {
  return fs::path(member.folder.top) / "outdated-result.json";
}

/// Returns the result with the findings' files in the member's folder.
std::optional<Report> result_in(const std::string& file, const Member& member) {
  std::vector<std::string> texts;
  auto result = read_visit(file, texts);
  if (!result) return std::nullopt;
  const auto here = [&](const std::string& path) -> std::string {
    return fs::path(member.folder.findings) / fs::path(path).filename();
  };
  for (FiledFinding& filed : result->findings) {
    const std::string name = filed.file.value_or("");
    const std::string pending = fs::path(member.folder.pending) / name;
    filed.file = !name.empty() && fs::exists(pending) ? pending : here(name);
  }
  for (auto* files : {&result->newly_broken, &result->fixed})
    std::ranges::transform(*files, files->begin(), here);
  return result;
}

}  // namespace

Member::Member(const Folder& sweep, std::string subject)
    : name(std::move(subject)), folder(fs::path(sweep.top) / "architectures" / stem_for(name)) {}

void Member::outdate() const {
  if (fs::exists(result)) fs::rename(result, outdated_result(*this));
}

void Member::outdate_if_in_doubt() const {
  const auto latest = result_in(result, *this);
  const auto is_gone = [](const FiledFinding& filed) {
    return !fs::exists(filed.file.value_or(""));
  };
  if (latest && (latest->architectures.front().status == Status::not_reached ||
                 std::ranges::any_of(latest->findings, is_gone)))
    outdate();
}

double Member::priority() const {
  const auto latest = result_in(result, *this);
  if (!latest) return INFINITY;
  if (latest->architectures.front().status != Status::checked) return -1;
  if (fs::exists(folder.pending) && !fs::is_empty(folder.pending)) return priority_of_shrinking;
  // Where nothing grows, the one that has had the least time comes first.
  const Record record = folder.read_record().value_or(Record());
  return record.growth + 1 / (1 + record.cpu_seconds);
}

void add_results_of_members(Report& report, const Folder& sweep,
                            const std::vector<std::string>& names, const Upstream& upstream) {
  std::vector<Report> results;
  for (const std::string& name : names) {
    const Member member(sweep, name);
    const auto latest = result_in(member.result, member);
    Report& result = results.emplace_back(
        latest ? *latest : result_in(outdated_result(member), member).value_or(Report()));
    if (!latest) result.architectures = {{name, Status::not_reached}};
    for (FiledFinding& filed : result.findings) restore_cause(filed, upstream);
    if (const auto record = member.folder.read_record()) {
      result.search_stats = SearchStats::from(record->counts, {});
      result.architectures.front().cpu_seconds = record->cpu_seconds;
    }
    report.cpu_seconds += result.architectures.front().cpu_seconds;
  }
  add_results(report, std::move(results));
}

}  // namespace hookproof
