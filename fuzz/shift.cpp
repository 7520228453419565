#include "fuzz/shift.h"

#include <chrono>
#include <deque>
#include <filesystem>

#include "fuzz/guide.h"
#include "model/format.h"
#include "properties/command/recorded.h"
#include "properties/engine/printable.h"
#include "properties/engine/process.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

class Shift {
 public:
  Shift(const Job& job, const Folder& folder, std::uint64_t seed, const Supervisor& supervisor)
      : job_(job),
        folder_(folder),
        supervisor_(supervisor),
        workers_(job.make_workers()),
        guide_(job.report.rules, job.report.profiles, seed),
        overtime_(job.options.seconds),
        corpus_(folder.corpus),
        findings_(folder.findings) {
    workers_->set_output(Worker::Output::hidden);
    workers_->stop_when([this] {
      const Order order = supervisor_(effort_);
      if (order == Order::stop_now) return Urgency::now;
      return overtime_.is_used_up(order == Order::finish) ? Urgency::soon : Urgency::none;
    });
    // The supervisor has found these to pass. If one fails here after all, that must be news.
    for (const std::string& name : folder.existing_record().cured) {
      findings_.skip(fs::path(folder.findings) / name);
    }
  }

  void work(bool shrinks_pending) {
    try {
      exchange();
      if (shrinks_pending) {
        for (const ProgramFile& file : Inbox(folder_.pending).take(job_.report.rules)) resume(file);
      }
      while (goes_on()) take_next();
      for (auto& [worker, search] : searches_) search.look_for_late_failure();
      if (std::ranges::none_of(searches_,
                               [](auto& pair) { return pair.second.result().stopped; })) {
        release();
      }
    } catch (const Stopped&) {  // NOLINT(bugprone-empty-catch): what it saw is in the folder.
    }
    goes_on();
  }

 private:
  Search& search_for(const Program& program) {
    Worker& worker = workers_->of(program.family());
    if (const auto found = searches_.find(&worker); found != searches_.end()) return found->second;
    SearchPlan plan{.known = &job_.known,
                    .patient = true,
                    .on_failure = [this](const Finding& found) { hold(found); },
                    .on_finding = [this, &worker](const Finding& found) { keep(found, worker); }};
    const auto goes_on = [this](const SearchResult&) {
      return supervisor_(effort_) == Order::go_on;
    };
    return searches_.try_emplace(&worker, worker, std::move(plan), goes_on).first->second;
  }

  [[nodiscard]] Drawn drawn_from(Program program) const {
    const auto& profiles = job_.report.profiles;
    const auto profile = std::ranges::find(profiles, program.family(), family_of);
    return {std::move(program), profile == profiles.end() ? profiles.front() : *profile};
  }

  bool goes_on() {
    effort_.tally = {};
    std::size_t findings = 0;
    for (const auto& [worker, search] : searches_) {
      effort_.tally.merge(search.result());
      findings += search.result().findings.size();
    }
    const std::size_t programs = effort_.tally.programs;
    effort_.situation_marks = guide_.situation_marks();
    effort_.code_marks = guide_.code_marks();
    if (programs % 16 == 0) effort_.cpu_seconds = workers_->cpu_seconds();
    if (programs % 256 == 0) effort_.megabytes = resident_megabytes(0) + workers_->megabytes();
    return supervisor_(effort_) == Order::go_on && findings < most_findings;
  }

  void take_next() {
    if (Clock::now() > next_exchange_) exchange();
    // A large corpus must not keep a short run from drawing anything new.
    const bool imports = !imports_.empty() && effort_.tally.programs % 8 != 0;
    Drawn drawn = imports ? drawn_from(std::move(imports_.front())) : guide_.next();
    if (imports) imports_.pop_front();
    Search& search = search_for(drawn.program);
    drawn = search.steered(std::move(drawn));
    const Marks marks = search.take(drawn);
    release();
    if (guide_.learn(drawn.program, marks) && !imports) {
      corpus_.skip(keep_program(folder_.corpus, drawn.program));
    }
  }

  /// Takes up a failure that an earlier run left. If it passes now, it may be intermittent.
  void resume(const ProgramFile& file) {
    if (supervisor_(effort_) == Order::stop_now) throw Stopped();
    overtime_.renew();
    Drawn drawn = drawn_from(file.source.program);
    Search& search = search_for(drawn.program);
    const std::size_t failures_before = search.result().failures;
    held_.push_back(file.path);
    search.take(drawn);
    if (search.result().failures == failures_before) {
      keep_finding(job_, folder_, finding_in(file.source, std::nullopt));
    }
    release();
  }

  /// Takes in what other jobs and earlier runs have found.
  void exchange() {
    for (const ProgramFile& file : findings_.take(job_.report.rules)) {
      const Program& program = file.source.program;
      const Verdict verdict =
          workers_->of(program.family()).run(program, {.wait = Worker::Wait::brief});
      if (verdict.failure && !verdict.known)
        search_for(program).recognise({program, *verdict.failure});
    }
    const auto& profiles = job_.report.profiles;
    for (ProgramFile& file : corpus_.take(job_.report.rules)) {
      if (std::ranges::count(profiles, file.source.program.family(), family_of) == 0) continue;
      imports_.push_back(std::move(file.source.program));
    }
    next_exchange_ = Clock::now() + std::chrono::seconds(5);
  }

  /// Shrinking can take a while, and the process may be killed meanwhile.
  void hold(const Finding& found) {
    effort_.has_failure = true;
    if (found.runs_away()) overtime_.renew();
    Finding held = found;
    held.program = up_to_failure(found.program, found.failure);
    try {
      const std::string notes =
          notes_for(held, job_.report, workers_->of(held.program.family()).device());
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
    findings_.skip(keep_finding(job_, folder_, finding));
  }

  void release() {
    for (const std::string& file : std::exchange(held_, {})) fs::remove(file);
  }

  const Job& job_;
  const Folder& folder_;
  const Supervisor& supervisor_;
  std::unique_ptr<Workers> workers_;
  Guide guide_;
  Overtime overtime_;
  std::map<Worker*, Search> searches_;
  Inbox corpus_;
  Inbox findings_;
  std::deque<Program> imports_;
  /// Files in pending/ for the program in hand.
  std::vector<std::string> held_;
  Clock::time_point next_exchange_;
  Effort effort_;
};

}  // namespace

void work_shift(const Job& job, const Folder& folder, std::uint64_t seed, bool shrinks_pending,
                const Supervisor& supervisor) {
  Shift(job, folder, seed, supervisor).work(shrinks_pending);
}

}  // namespace hookproof
