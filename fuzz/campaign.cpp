// hookproof fuzz: the supervisor. It runs no program but the findings, and keeps the record.
#include <filesystem>

#include "fuzz/crew.h"
#include "fuzz/page.h"
#include "fuzz/picture.h"
#include "model/format.h"
#include "properties/command/interrupt.h"
#include "properties/command/output.h"
#include "properties/command/status_line.h"
#include "properties/command/verbs.h"
#include "properties/engine/group.h"
#include "properties/engine/process.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

constexpr std::size_t most_samples = 400;

std::string describe_feedback(const Library& library) {
  const auto* traced = dynamic_cast<const Traced*>(&library);
  std::string text = "situations in the model";
  if (traced && traced->can_trace()) return text + ", and lines of the library";
  if (has_edge_counters()) text += ", and edges of any code that was compiled with counters";
  return text +
         (HOOKPROOF_SANITIZED ? ", under AddressSanitizer and UBSan" : ", with no sanitizer");
}

class Campaign {
 public:
  Campaign(Job& job, const Folder& folder)
      : job_(job),
        folder_(folder),
        record_(folder.read_record().value_or(Record{})),
        inbox_(folder.findings) {
    const Report& report = job.report;
    if (record_.runs > 0 &&
        (record_.device != report.device || record_.profile != report.profile)) {
      throw UsageError("hookproof: " + folder.top + " holds a campaign with --profile " +
                       record_.profile + " and --device " + record_.device +
                       "; give those, or choose another folder with --out");
    }
    record_.subject = report.subject;
    record_.device = report.device;
    record_.profile = report.profile;
    record_.tested = describe_versions(report);
    record_.feedback = describe_feedback(*job.library);
    ++record_.runs;
    record_.cured.clear();
    record_.known.clear();
    for (const auto& [bug, status, finding] : job.known.entries()) {
      if (finding && status == KnownList::Status::present) {
        record_.known.push_back(describe_failure(bug.source, finding->failure));
      }
    }
    earlier_ = record_;
    collect_findings(false);
    write_or_fail(folder.record, to_text(record_));
  }

  int run() {
    const Options& options = job_.options;
    const std::uint64_t seed = job_.report.seed.value_or(0) + ((record_.runs - 1) << 32U);
    const auto crew = (options.scheduler ? start_cluster : start_jobs)(job_, folder_, seed);
    watch_ = {};
    const std::size_t found_before = filed_.size();
    StatusLine status_line(record_.subject);
    double sampled_at = 0;
    while (crew->tend()) {
      collect_findings(true);
      const Effort effort = crew->effort();
      // A cluster's client keeps its own time, since its workers report at the end of a round.
      const bool is_over = !options.scheduler && seconds() >= options.seconds;
      if (is_over || interrupted() || (options.first && filed_.size() > found_before))
        crew->dismiss();
      status_line.update(seconds(), effort.tally.programs, filed_.size(),
                         ", " + counted(effort.situation_marks + effort.code_marks, "mark"));
      if (seconds() < sampled_at + std::clamp(options.seconds / 200, 0.5, 30.0)) continue;
      sampled_at = seconds();
      update_record(effort);
    }
    status_line.clear();
    collect_findings(true);
    return conclude(crew->effort());
  }

 private:
  [[nodiscard]] double seconds() const { return watch_.seconds(); }

  /// One that passes has been cured if it is old, and is flaky if it is new.
  void collect_findings(bool are_new) {
    const auto files = inbox_.take(job_.report.rules);
    for (const auto& [path, source] : files) {
      const Verdict verdict = job_.worker.run_fresh(source.program);
      if (!are_new && (!verdict.failure || verdict.known)) {
        record_.cured.push_back(std::filesystem::path(path).filename());
        continue;
      }
      Finding finding = finding_in(source, verdict.failure);
      finding.cpu_seconds = record_.cpu_seconds - earlier_.cpu_seconds;
      filed_.emplace(format(source.program), FiledFinding{std::move(finding), source, path});
    }
    if (files.empty() && are_new) return;
    record_.findings.clear();
    for (const auto& group : group_findings(findings())) {
      for (const Finding& finding : group) {
        record_.findings.push_back(picture_of(file(finding), job_.report));
        record_.findings.back().follows = &finding != &group.front();
      }
    }
  }

  [[nodiscard]] std::vector<Finding> findings() const {
    std::vector<Finding> all;
    all.reserve(filed_.size());
    for (const auto& [text, filed] : filed_) all.push_back(filed.finding);
    return all;
  }

  [[nodiscard]] FiledFinding file(const Finding& finding) const {
    const auto found = filed_.find(format(finding.program));
    return found == filed_.end() ? job_.save(finding, folder_.findings) : found->second;
  }

  void update_record(const Effort& effort) {
    Tally total = Tally::from(earlier_.counts);
    total.merge(effort.tally);
    record_.counts = total.named();
    record_.cpu_seconds = earlier_.cpu_seconds + effort.cpu_seconds;
    add_sample(total, effort);
    write_or_fail(folder_.record, to_text(record_));
  }

  void add_sample(const Tally& total, const Effort& effort) {
    auto& samples = record_.samples;
    const Sample last = earlier_.samples.empty() ? Sample{} : earlier_.samples.back();
    if (!samples.empty() && samples.back().programs == total.programs && job_.options.scheduler)
      return;
    if (samples.size() >= most_samples) {
      std::erase_if(samples, [kept = false](const Sample&) mutable { return kept = !kept; });
    }
    samples.push_back({last.seconds + seconds(), total.programs, total.coverage.total_operations(),
                       effort.situation_marks, effort.code_marks, effort.megabytes});
  }

  int conclude(const Effort& effort) {
    update_record(effort);
    auto& notes = job_.report.notes;
    notes = {{"feedback", record_.feedback},
             {"corpus", counted(program_files(folder_.corpus).size(), "program") + ", for " +
                            counted(effort.situation_marks, "mark") + " of situations and " +
                            with_commas(effort.code_marks) + " of code"}};
    if (record_.runs > 1) {
      notes.emplace_back("campaign", counted(record_.counts["programs"], "program") + " in " +
                                         counted(record_.runs, "run"));
    }
    for (const std::string& name : record_.cured) notes.emplace_back("passes now", name);
    notes.emplace_back("report", write_page(folder_, record_));
    job_.other_cpu_seconds = effort.cpu_seconds;
    SearchResult result{effort.tally, findings()};
    // A job that was killed while shrinking leaves its program here.
    for (const auto& [path, source] : Inbox(folder_.pending).take(job_.report.rules)) {
      Finding& finding =
          result.findings.emplace_back(finding_in(source, job_.worker.run(source.program).failure));
      finding.cut_short = !finding.flaky;
      filed_.emplace(format(source.program), FiledFinding{finding, source, path});
    }
    return job_.finish_search(std::move(result),
                              [&](const Finding& finding) { return file(finding); });
  }

  Job& job_;
  const Folder& folder_;
  Record record_;
  Record earlier_;
  Inbox inbox_;
  /// By their programs' text.
  std::map<std::string, FiledFinding> filed_;
  Stopwatch watch_;
};

}  // namespace

int run_campaign(const Options& options, const CatalogueEntry& subject) {
  const auto beginnings = read_programs(options.paths);
  Job job(options, subject);
  job.worker.start();  // A device that is missing must leave no folder behind.
  job.begin_search();
  const Folder folder(options.out);
  folder.claim();
  Campaign campaign(job, folder);
  for (const ProgramFile& file : beginnings) {
    if (supports(job.report.rules, file.source.program))
      keep_program(folder.corpus, file.source.program);
  }
  return campaign.run();
}

}  // namespace hookproof
