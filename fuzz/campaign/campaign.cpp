// hookproof fuzz: supervises the jobs, replays their findings and updates campaign.json.
#include <sys/wait.h>

#include <iostream>
#include <thread>

#include "fuzz/campaign/findings.h"
#include "fuzz/campaign/fuzz_loop.h"
#include "fuzz/campaign/verbs.h"
#include "fuzz/cluster/cluster.h"
#include "fuzz/guide/libfuzzer.h"
#include "fuzz/page/page.h"
#include "properties/command/interrupt.h"
#include "properties/command/output.h"
#include "properties/command/status_line.h"
#include "properties/engine/worker/process.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

constexpr std::size_t max_samples = 400;
constexpr std::size_t max_losses = 100;
/// An architecture's turn may last this long for the sake of its survey.
constexpr double most_seconds_for_a_survey = 30;

std::string describe_feedback(const Library& library) {
  const auto* traced = dynamic_cast<const Traced*>(&library);
  if (!LibFuzzer::is_linked()) return "nothing, because this build has no libFuzzer";
  std::string text = "libFuzzer, with situations in the model";
  if (traced && traced->can_trace()) return text + ", and lines of the library";
  if (has_edge_counters()) text += ", and edges of any code that was compiled with counters";
  return text +
         (HOOKPROOF_SANITIZED ? ", under AddressSanitizer and UBSan" : ", with no sanitizer");
}

/// Returns the record, updated for this run. Throws UsageError if the device or profiles differ.
Record next_record(const Invocation& invocation, const CatalogueEntry& subject,
                   const Folder& folder) {
  const Report& report = invocation.report;
  Record record = folder.read_record().value_or(Record{});
  upgrade(record, report.rules);
  const bool same_profiles = !invocation.options.profile_given || record.profile == report.profile;
  if (record.runs > 0 && (record.device != report.device || !same_profiles)) {
    throw UsageError("hookproof: " + folder.top + " holds a campaign with --profile " +
                     record.profile + " and --device " + record.device +
                     "; leave those out, or choose another folder with --out");
  }
  if (record.runs++ == 0) {
    record.subject = report.subject;
    record.device = report.device;
    record.second_device = invocation.second_device;
    record.profile = report.profile;
  }
  const std::string tested = describe_versions(report);
  const std::string libraries = subject.digest_of_libraries
                                    ? tested + " (sources " + subject.digest_of_libraries() + ")"
                                    : tested;
  const bool has_changed = record.libraries.empty() ? record.runs > 1 && record.tested != tested
                                                    : record.libraries != libraries;
  if (has_changed)
    record.earlier_libraries = record.libraries.empty() ? record.tested : record.libraries;
  record.tested = tested;
  record.libraries = libraries;
  record.feedback = describe_feedback(*invocation.library);
  record.known.clear();
  for (const KnownList::Entry& entry : invocation.known.entries()) {
    const Witness& witness = entry.main();
    if (entry.status == WitnessStatus::present && witness.finding) {
      record.known.push_back(describe_failure(witness.source, witness.finding->failure));
    }
  }
  return record;
}

class Campaign {
 public:
  Campaign(Invocation& invocation, const CatalogueEntry& subject, const Folder& folder)
      : invocation_(invocation),
        options_(invocation.options),
        folder_(folder),
        record_(next_record(invocation, subject, folder)),
        earlier_(record_),
        findings_(invocation, folder, record_),
        grace_period_(options_.seconds) {
    write_or_fail(folder.record, to_text(record_));
  }

  int run() {
    std::optional<Pool> pool(std::in_place, [this] { return invocation_.library->fork(); });
    for (std::size_t job = 0; job < jobs(); ++job) start_job(*pool, job == 0);
    watch_ = {};
    // The time budget also applies to replaying the jobs' findings.
    invocation_.is_overdue = [this] {
      return grace_period_.is_used_up(
          is_ending_ || (!invocation_.report.rules.network() && seconds() >= options_.seconds));
    };
    std::string broken;
    try {
      supervise(*pool);
    } catch (const EnvironmentError& error) {
      findings_.collect(0);
      if (findings_.count() == 0 && !pool->stats_of_others().has_failure) throw;
      broken = error.what();
    }
    const JobStats job_stats = pool->stats_of_others();
    pool.reset();
    findings_.collect(job_stats.cpu_seconds);
    return conclude(job_stats, broken);
  }

 private:
  [[nodiscard]] double seconds() const { return watch_.seconds(); }

  [[nodiscard]] std::size_t jobs() const {
    return options_.scheduler ? 1 : options_.jobs.value_or(cores());
  }

  void start_job(Pool& pool, bool shrinks_pending) {
    pool.start([&] {
      const Supervisor supervisor = [&](const JobStats& job_stats) {
        pool.post(job_stats);
        return interrupted() ? Order::stop_now : pool.order();
      };
      const std::uint64_t seed =
          invocation_.report.seed.value_or(0) + ((record_.runs - 1) << 32U) + pool.own() - 1;
      if (options_.scheduler) return run_rounds(invocation_, folder_, seed, supervisor);
      run_fuzz_loop(invocation_, folder_, {seed, pool.own() - 1, jobs(), shrinks_pending},
                    supervisor);
    });
  }

  /// A subject's crash ends only its worker, so a signal that ends a job has come from outside.
  void replace_lost_jobs(Pool& pool) {
    for (const int status : pool.take_losses()) {
      if (WIFEXITED(status) || ++losses_ > max_losses || options_.scheduler) {
        throw EnvironmentError("the campaign has stopped, because a job " +
                               describe_ending(status) + ". The same command resumes it");
      }
      std::cerr << "hookproof: a job " << describe_ending(status) << ", and is replaced\n";
      start_job(pool, true);
    }
  }

  void supervise(Pool& pool) {
    const std::size_t found_before = findings_.count();
    StatusLine status_line(record_.subject);
    double sampled_at = 0;
    while (pool.is_running()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      if (interrupted()) pool.give(Order::stop_now);
      replace_lost_jobs(pool);
      const JobStats job_stats = pool.stats_of_others();
      is_ending_ = is_ending_ || is_over(job_stats);
      if (is_ending_) pool.give(Order::finish);
      findings_.collect(job_stats.cpu_seconds);
      if (options_.first && findings_.has_own() && findings_.count() > found_before)
        pool.give(Order::finish);
      status_line.update(
          seconds(), job_stats.search_stats.programs, findings_.count(),
          ", " + counted(job_stats.situation_signals + job_stats.code_signals, "mark"));
      if (seconds() < sampled_at + std::clamp(options_.seconds / 200, 0.5, 30.0)) continue;
      sampled_at = seconds();
      update_record(job_stats);
    }
  }

  [[nodiscard]] bool is_over(const JobStats& job_stats) const {
    // A cluster's job enforces the budget itself, since that begins when the cluster has a worker.
    if (options_.scheduler || seconds() < options_.seconds) return false;
    if (options_.is_turn) {
      const bool has_begun = job_stats.search_stats.programs > 0 && job_stats.minimum_left == 0;
      return seconds() > max_extra_seconds ||
             (has_begun && (job_stats.survey_left == 0 || seconds() > most_seconds_for_a_survey));
    }
    // A failure on a network may turn out to have an accepted cause.
    const bool may_fail = job_stats.has_failure && !invocation_.report.rules.network();
    return options_.round || findings_.has_own() || may_fail ||
           !invocation_.required(invocation_.report.profiles)
                .keep_going(result_of(job_stats), seconds() - options_.seconds);
  }

  void update_record(const JobStats& job_stats) {
    const Rules& rules = invocation_.report.rules;
    SearchStats total = SearchStats::from(earlier_.counts, rules);
    total.merge(job_stats.search_stats);
    // The record keeps its counts of lines and toggles that the subject no longer has.
    for (const auto& [name, count] : total.named(rules)) record_.counts[name] = count;
    record_.cpu_seconds = earlier_.cpu_seconds + job_stats.cpu_seconds;
    add_sample(total, job_stats);
    write_or_fail(folder_.record, to_text(record_));
  }

  void add_sample(const SearchStats& total, const JobStats& job_stats) {
    auto& samples = record_.samples;
    const Sample last = earlier_.samples.empty() ? Sample{} : earlier_.samples.back();
    if (samples.size() >= max_samples) {
      std::erase_if(samples, [kept = false](const Sample&) mutable { return kept = !kept; });
    }
    samples.push_back({last.seconds + seconds(), total.programs, total.run_stats.total_operations(),
                       job_stats.situation_signals, job_stats.code_signals, job_stats.megabytes});
  }

  /// A run begins by replaying the corpus, so what earlier runs had reached is no growth.
  [[nodiscard]] double growth() const {
    const std::span samples(record_.samples);
    if (samples.empty()) return 0;
    const double half_way = samples.back().seconds - seconds() / 2;
    std::size_t before = 0;
    for (const Sample& sample : samples) {
      if (sample.seconds <= half_way) before = std::max(before, sample.code_marks);
    }
    return static_cast<double>(std::max(samples.back().code_marks, before) - before) /
           (seconds() / 2);
  }

  int conclude(const JobStats& job_stats, const std::string& broken) {
    if (job_stats.search_stats.programs > 0 && job_stats.minimum_left + job_stats.survey_left == 0)
      record_.surveyed = record_.libraries;
    update_record(job_stats);
    record_.growth = growth();
    auto& notes = invocation_.report.notes;
    notes.emplace_back("feedback", record_.feedback);
    notes.emplace_back("corpus", counted(program_files(folder_.corpus).size(), "program") +
                                     ", for " + counted(job_stats.situation_signals, "mark") +
                                     " of situations and " + with_commas(job_stats.code_signals) +
                                     " of code");
    if (record_.runs > 1) {
      notes.emplace_back("campaign", counted(record_.counts["programs"], "program") + " in " +
                                         counted(record_.runs, "run"));
    }
    for (const std::string& name : record_.cured) {
      notes.emplace_back(findings_.is_known(name) ? "known now" : "passes now", name);
      if (!findings_.is_known(name) && !record_.earlier_libraries.empty())
        invocation_.report.fixed.push_back(std::filesystem::path(folder_.findings) / name);
    }
    notes.emplace_back("report", write_page(folder_, record_));
    invocation_.other_cpu_seconds = job_stats.cpu_seconds;
    invocation_.has_failed_on_cluster = job_stats.has_failed_task;
    const std::string damage = findings_.collect_pending();
    SearchResult result = result_of(job_stats, findings_.all());
    result.broken = broken;
    const int status = invocation_.finish_search(
        std::move(result),
        [&](const Finding& finding, const FiledFinding*) { return findings_.file(finding); },
        damage);
    complete_the_page();
    return status;
  }

  void complete_the_page() {
    const std::vector<FindingRecord> latest = pictures_of(invocation_.report);
    for (FindingRecord& finding : record_.findings) {
      const auto same = std::ranges::find(latest, finding.file, &FindingRecord::file);
      if (same == latest.end()) continue;
      finding.suspects = same->suspects;
      finding.first_difference = same->first_difference;
      finding.script = same->script;
    }
    if (const Coverage& coverage = invocation_.report.coverage; !coverage.files.empty()) {
      record_.coverage = coverage.never_ran;
      record_.coverage.insert(record_.coverage.begin(), describe_coverage(coverage));
    }
    // An earlier run may have exercised what this one has not.
    std::vector<std::string> gaps = not_exercised(invocation_.report);
    const auto is_new = [&](auto& gap) {
      return std::ranges::count(record_.not_exercised, gap) == 0;
    };
    if (record_.runs > 1) std::erase_if(gaps, is_new);
    record_.not_exercised = gaps;
    write_or_fail(folder_.record, to_text(record_));
    write_page(folder_, record_);
  }

  Invocation& invocation_;
  const Options& options_;
  const Folder& folder_;
  Record record_;
  Record earlier_;
  Findings findings_;
  GracePeriod grace_period_;
  Stopwatch watch_;
  std::size_t losses_ = 0;
  bool is_ending_ = false;
};

}  // namespace

int run_campaign(const Options& options, const CatalogueEntry& subject,
                 const TakeReport& take_report) {
  const auto beginnings = read_programs(options.paths);
  Invocation invocation(options, subject);
  // Start a worker first, so that a missing device fails before the folder is created.
  invocation.workers->of(family_of(invocation.report.profiles.front())).start();
  const Folder folder(options.out);
  folder.claim();
  Campaign campaign(invocation, subject, folder);
  for (const ProgramFile& file : beginnings) {
    if (supports(invocation.report.rules, file.source.program) &&
        file.source.program.earlier.empty())
      keep_program(folder.corpus, file.source.program);
  }
  const int status = campaign.run();
  take_report(invocation.report);
  return status;
}

}  // namespace hookproof
