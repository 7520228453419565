#include "fuzz/campaign/fuzz_loop.h"

#include <deque>
#include <filesystem>

#include "fuzz/guide/guide.h"
#include "model/program/printable.h"
#include "model/text/format.h"
#include "properties/command/recorded.h"
#include "properties/engine/worker/process.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

constexpr double seconds_between_exchanges = 5;

class FuzzLoop {
 public:
  FuzzLoop(const Invocation& invocation, const Folder& folder, const FuzzJob& job,
           const Supervisor& supervisor)
      : invocation_(invocation),
        rules_(invocation.report.rules),
        profiles_(invocation.report.profiles),
        folder_(folder),
        record_(folder.existing_record()),
        seed_(job.seed),
        supervisor_(supervisor),
        workers_(invocation.make_workers()),
        guide_(
            rules_, profiles_, job.seed,
            has_switches() ? Guide::percent_random_with_switches : Guide::default_percent_random),
        grace_period_(invocation.options.seconds),
        corpus_files_(folder.corpus),
        findings_(folder.findings) {
    workers_->set_output(Worker::Output::hidden);
    workers_->stop_when([this] {
      const Order order = supervisor_(job_stats_);
      if (order == Order::stop_now) return Urgency::now;
      return grace_period_.is_used_up(order == Order::finish) ? Urgency::soon : Urgency::none;
    });
    // The supervisor saw these pass. Do not treat them as found, so that a new failure is reported.
    for (const std::string& name : record_.cured) {
      findings_.skip(fs::path(folder.findings) / name);
    }
    if (rules_.network() && !invocation.options.is_unguided) plan_for_the_network(job);
  }

  void work(bool shrinks_pending) {
    try {
      exchange(Import::Kind::stored);
      if (shrinks_pending) {
        for (const ProgramFile& file : FolderWatcher(folder_.pending).take(rules_)) resume(file);
      }
      while (goes_on()) take_next();
      for (auto& [worker, search] : searches_) search.look_for_late_failure();
      if (std::ranges::none_of(searches_,
                               [](auto& pair) { return pair.second.result().stopped; })) {
        release();
      }
    } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): the failures are already saved.
    }
    goes_on();
  }

 private:
  /// A program that does not come from the guide.
  struct Import {
    /// A stored one was in the corpus when this run began, and a shared one has come since.
    enum class Kind : std::uint8_t { brief, minimum, stored, shared };
    Program program;
    Kind kind;
  };

  [[nodiscard]] bool has_switches() const {
    return rules_.network() && !rules_.network()->switches.empty();
  }

  /// Whether the corpus has passed with other libraries than these.
  [[nodiscard]] bool is_upgraded() const {
    return !record_.earlier_libraries.empty() && invocation_.options.paths.empty();
  }

  /// A campaign that finds nothing must have tried no less than a check does. A survey begins with
  /// the default switches, so that it knows which code is new.
  void plan_for_the_network(const FuzzJob& job) {
    const Options& options = invocation_.options;
    const bool surveys =
        !options.round || (options.is_turn && record_.surveyed != record_.libraries);
    if (surveys && (has_switches() || options.is_turn)) {
      for (const NetworkPlan::Row& row : brief_rows(*rules_.network()))
        imports_.push_back({row.program(), Import::Kind::brief});
    }
    // Each round on a cluster has a seed of its own, and so takes the switches in another order.
    if (has_switches() && (surveys || !options.is_turn))
      guide_.begin_survey(invocation_.report.seed.value_or(0), job.index, job.jobs);
    if (!options.round) {
      const NetworkPlan plan(Profile::network, rules_, job.seed);
      for (const NetworkPlan::Row& row : plan.up_to_minimum()) {
        if (row.is_minimum) imports_.push_back({row.program(), Import::Kind::minimum});
      }
    }
    job_stats_.minimum_left = imports_.size();
  }

  Search& search_for(const Program& program) {
    Worker& worker = workers_->of(program.family());
    if (const auto found = searches_.find(&worker); found != searches_.end()) return found->second;
    SearchPlan plan{.known = &invocation_.known,
                    .upstream = &invocation_.upstream,
                    .assumes_upstream = !invocation_.report.architectures.empty(),
                    .shrinks_hangs_at_once = true,
                    .most_findings = findings_limit(rules_, profiles_),
                    .on_failure = [this](const Finding& found) { hold(found); },
                    .on_finding = [this, &worker](const Finding& found) { keep(found, worker); }};
    const auto goes_on = [this](const SearchResult&) {
      return supervisor_(job_stats_) == Order::go_on;
    };
    return searches_.try_emplace(&worker, worker, std::move(plan), goes_on).first->second;
  }

  [[nodiscard]] GeneratedProgram as_generated(Program program) const {
    const auto profile = profile_of(program, profiles_, rules_);
    return {std::move(program), profile.value_or(profiles_.front())};
  }

  bool goes_on() {
    job_stats_.search_stats = {};
    bool is_full = false;
    for (const auto& [worker, search] : searches_) {
      job_stats_.search_stats.merge(search.result());
      is_full = is_full || search.result().is_full;
    }
    const std::size_t programs = job_stats_.search_stats.programs;
    job_stats_.situation_signals = guide_.situation_signals();
    job_stats_.code_signals = guide_.code_signals();
    job_stats_.survey_left = guide_.survey_left();
    if (programs % 16 == 0 || rules_.network())
      job_stats_.cpu_seconds = workers_->cpu_seconds() + guide_.cpu_seconds();
    if (programs % 256 == 0)
      job_stats_.megabytes = resident_megabytes(0) + workers_->megabytes() + guide_.megabytes();
    return supervisor_(job_stats_) == Order::go_on && !is_full;
  }

  /// After an upgrade the corpus comes first, since what fails there is known to be newly broken.
  /// Otherwise the guide gets a share, so that a short run is not spent only on the corpus.
  [[nodiscard]] bool is_time_for_an_import() const {
    if (imports_.empty()) return false;
    const Import::Kind kind = imports_.front().kind;
    const bool is_due =
        kind == Import::Kind::stored && is_upgraded() && record_.surveyed != record_.libraries;
    return is_due || kind == Import::Kind::brief ||
           job_stats_.search_stats.programs % (guide_.survey_left() > 0 ? 2 : 8) != 0;
  }

  GeneratedProgram draw() {
    running_.reset();
    if (invocation_.options.is_unguided) {
      const std::size_t index = job_stats_.search_stats.programs;
      const Profile profile = profile_at(index, profiles_);
      return {generate(seed_, index, profile, rules_), profile};
    }
    if (!is_time_for_an_import()) return guide_.next();
    Import import = std::move(imports_.front());
    imports_.pop_front();
    running_ = import.kind;
    return as_generated(std::move(import.program));
  }

  void take_next() {
    if (since_exchange_.seconds() > seconds_between_exchanges) exchange(Import::Kind::shared);
    GeneratedProgram drawn = draw();
    Search& search = search_for(drawn.program);
    drawn = search.avoiding_known_bugs(std::move(drawn));
    const Signals signals = search.take(drawn);
    release();
    if (running_ == Import::Kind::brief || running_ == Import::Kind::minimum)
      --job_stats_.minimum_left;
    const bool is_in_the_corpus =
        running_ == Import::Kind::stored || running_ == Import::Kind::shared;
    if (guide_.learn(drawn.program, signals) && !is_in_the_corpus)
      corpus_files_.skip(keep_program(folder_.corpus, drawn.program));
  }

  /// Reruns a failure that an earlier run left in pending/. If it passes, it is saved as flaky.
  void resume(const ProgramFile& file) {
    if (supervisor_(job_stats_) == Order::stop_now) throw Stopped();
    grace_period_.renew();
    GeneratedProgram drawn = as_generated(file.source.program);
    Search& search = search_for(drawn.program);
    const std::size_t failures_before = search.result().failures;
    held_.push_back(file.path);
    search.take(drawn);
    if (search.result().failures == failures_before) {
      keep_finding(invocation_, folder_, finding_in(file.source, std::nullopt));
    }
    release();
  }

  /// Reads the findings and corpus programs that other jobs and earlier runs have saved.
  void exchange(Import::Kind kind) {
    for (const ProgramFile& file : findings_.take(rules_)) {
      const Program& program = file.source.program;
      const Verdict verdict =
          workers_->of(program.family()).run(program, {.wait = Worker::Wait::brief});
      if (verdict.failure && !verdict.known)
        search_for(program).recognise({program, *verdict.failure});
    }
    for (ProgramFile& file : corpus_files_.take(rules_)) {
      if (!profile_of(file.source.program, profiles_, rules_)) continue;
      const bool is_first = kind == Import::Kind::stored && is_upgraded();
      imports_.insert(is_first ? imports_.begin() : imports_.end(),
                      {std::move(file.source.program), kind});
    }
    since_exchange_ = {};
  }

  /// Saves a failure in pending/ before it is shrunk, because the job may be killed meanwhile.
  void hold(const Finding& found) {
    job_stats_.has_failure = true;
    if (found.is_hang_or_oom()) grace_period_.renew();
    Finding held = found;
    held.program = up_to_failure(found.program, found.failure, invocation_.report.rules);
    try {
      const std::string notes =
          notes_for(held, invocation_.report, workers_->of(held.program.family()).device());
      const std::string sentence =
          describe_failure(parse(format(held.program, notes)), held.failure);
      held_.push_back(keep_program(folder_.pending, held.program, printable(sentence) + notes));
    } catch (const EnvironmentError& error) {
      throw not_kept(error.what(), held.program);
    }
  }

  void keep(const Finding& finding, const Worker& worker) {
    // The next run finishes the shrinking, from the file in pending/.
    if (finding.cut_short && worker.urgency() != Urgency::none) throw Stopped();
    const bool has_passed = running_ == Import::Kind::stored && is_upgraded();
    findings_.skip(keep_finding(invocation_, folder_, finding,
                                has_passed ? "passed with: " + record_.earlier_libraries : ""));
  }

  void release() {
    for (const std::string& file : std::exchange(held_, {})) fs::remove(file);
  }

  const Invocation& invocation_;
  const Rules& rules_;
  const std::vector<Profile>& profiles_;
  const Folder& folder_;
  const Record record_;
  std::uint64_t seed_;
  const Supervisor& supervisor_;
  std::unique_ptr<Workers> workers_;
  Guide guide_;
  GracePeriod grace_period_;
  std::map<Worker*, Search> searches_;
  FolderWatcher corpus_files_;
  FolderWatcher findings_;
  std::deque<Import> imports_;
  /// The kind of the program that is running, if it is an import.
  std::optional<Import::Kind> running_;
  /// The current program's files in pending/, which release() deletes.
  std::vector<std::string> held_;
  Stopwatch since_exchange_;
  JobStats job_stats_;
};

}  // namespace

void run_fuzz_loop(const Invocation& invocation, const Folder& folder, const FuzzJob& job,
                   const Supervisor& supervisor) {
  FuzzLoop(invocation, folder, job, supervisor).work(job.shrinks_pending);
}

}  // namespace hookproof
