// hookproof fuzz: the supervisor. It runs no program but the findings, and keeps the record.
#include "fuzz/crew.h"
#include "fuzz/findings.h"
#include "fuzz/page.h"
#include "properties/command/interrupt.h"
#include "properties/command/output.h"
#include "properties/command/status_line.h"
#include "properties/command/verbs.h"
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

/// The record with this run's settings. Throws UsageError if they are not the campaign's.
Record next_record(const Job& job, const Folder& folder) {
  const Report& report = job.report;
  Record record = folder.read_record().value_or(Record{});
  const bool same_profiles = !job.options.profile_given || record.profile == report.profile;
  if (record.runs > 0 && (record.device != report.device || !same_profiles)) {
    throw UsageError("hookproof: " + folder.top + " holds a campaign with --profile " +
                     record.profile + " and --device " + record.device +
                     "; leave those out, or choose another folder with --out");
  }
  if (record.runs++ == 0) {
    record.subject = report.subject;
    record.device = report.device;
    record.second_device = job.second_device;
    record.profile = report.profile;
  }
  record.tested = describe_versions(report);
  record.feedback = describe_feedback(*job.library);
  record.known.clear();
  for (const KnownList::Entry& entry : job.known.entries()) {
    const Witness& witness = entry.main();
    if (entry.presence == Presence::present && witness.finding) {
      record.known.push_back(describe_failure(witness.source, witness.finding->failure));
    }
  }
  return record;
}

class Campaign {
 public:
  Campaign(Job& job, const Folder& folder)
      : job_(job),
        folder_(folder),
        record_(next_record(job, folder)),
        earlier_(record_),
        findings_(job, folder, record_),
        overtime_(job.options.seconds) {
    write_or_fail(folder.record, to_text(record_));
  }

  int run() {
    const std::uint64_t seed = job_.report.seed.value_or(0) + ((record_.runs - 1) << 32U);
    auto crew = (job_.options.scheduler ? start_cluster : start_jobs)(job_, folder_, seed);
    watch_ = {};
    // Replaying what the jobs have found must keep to the budget too.
    job_.is_overdue = [this] { return overtime_.is_used_up(seconds() >= job_.options.seconds); };
    std::string broken;
    try {
      supervise(*crew);
    } catch (const EnvironmentError& error) {
      findings_.collect(0);
      if (findings_.count() == 0 && !crew->effort().has_failure) throw;
      broken = error.what();
    }
    const Effort effort = crew->effort();
    crew.reset();
    findings_.collect(effort.cpu_seconds);
    return conclude(effort, broken);
  }

 private:
  [[nodiscard]] double seconds() const { return watch_.seconds(); }

  void supervise(Crew& crew) {
    const Options& options = job_.options;
    const std::size_t found_before = findings_.count();
    StatusLine status_line(record_.subject);
    double sampled_at = 0;
    while (crew.tend()) {
      const Effort effort = crew.effort();
      if (is_over(effort) || interrupted()) crew.dismiss();
      findings_.collect(effort.cpu_seconds);
      if (options.first && findings_.count() > found_before) crew.dismiss();
      status_line.update(seconds(), effort.tally.programs, findings_.count(),
                         ", " + counted(effort.situation_marks + effort.code_marks, "mark"));
      if (seconds() < sampled_at + std::clamp(options.seconds / 200, 0.5, 30.0)) continue;
      sampled_at = seconds();
      update_record(effort);
    }
  }

  [[nodiscard]] bool is_over(const Effort& effort) const {
    const Options& options = job_.options;
    // A cluster's client keeps its own time, since its workers report at the end of a round.
    if (options.scheduler || seconds() < options.seconds) return false;
    return options.round || findings_.count() > 0 || effort.has_failure ||
           !job_.duties(job_.report.profiles).keep_going(effort.tally, seconds() - options.seconds);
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

  int conclude(const Effort& effort, const std::string& broken) {
    update_record(effort);
    auto& notes = job_.report.notes;
    notes.emplace_back("feedback", record_.feedback);
    notes.emplace_back("corpus", counted(program_files(folder_.corpus).size(), "program") +
                                     ", for " + counted(effort.situation_marks, "mark") +
                                     " of situations and " + with_commas(effort.code_marks) +
                                     " of code");
    if (record_.runs > 1) {
      notes.emplace_back("campaign", counted(record_.counts["programs"], "program") + " in " +
                                         counted(record_.runs, "run"));
    }
    for (const std::string& name : record_.cured) {
      notes.emplace_back(findings_.is_known(name) ? "known now" : "passes now", name);
    }
    notes.emplace_back("report", write_page(folder_, record_));
    job_.other_cpu_seconds = effort.cpu_seconds;
    job_.has_failed_on_cluster = effort.has_failed_task;
    findings_.collect_pending();
    SearchResult result{effort.tally, findings_.all()};
    result.broken = broken;
    return job_.finish_search(
        std::move(result), [&](const Finding& finding) { return findings_.file(finding); },
        findings_.damage());
  }

  Job& job_;
  const Folder& folder_;
  Record record_;
  Record earlier_;
  Findings findings_;
  Overtime overtime_;
  Stopwatch watch_;
};

}  // namespace

int run_campaign(const Options& options, const CatalogueEntry& subject) {
  const auto beginnings = read_programs(options.paths);
  Job job(options, subject);
  // A device that is missing must leave no folder behind.
  job.workers->of(family_of(job.report.profiles.front())).start();
  const Folder folder(options.out);
  folder.claim();
  Campaign campaign(job, folder);
  for (const ProgramFile& file : beginnings) {
    if (supports(job.report.rules, file.source.program) && file.source.program.earlier.empty())
      keep_program(folder.corpus, file.source.program);
  }
  return campaign.run();
}

}  // namespace hookproof
