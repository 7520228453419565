#include "fuzz/shift.h"

#include <chrono>
#include <deque>
#include <filesystem>

#include "fuzz/guide.h"
#include "model/format.h"
#include "properties/engine/process.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

using Clock = std::chrono::steady_clock;

class Shift {
 public:
  Shift(const Job& job, const Folder& folder, std::uint64_t seed,
        const std::function<bool(const Effort&)>& go_on)
      : job_(job),
        folder_(folder),
        go_on_(go_on),
        worker_(*job.library, job.report.device),
        guide_(worker_.rules(), job.report.profiles, seed),
        search_(worker_,
                {.known = &job.known,
                 .patient = true,
                 .on_failure = [this](const Finding& found) { hold(found); },
                 .on_finding =
                     [this](const Finding& finding) {
                       findings_.skip(keep_finding(job_, folder_, finding));
                     }},
                [](const SearchResult&) { return true; }),
        corpus_(folder.corpus),
        findings_(folder.findings) {
    worker_.set_output(Worker::Output::hidden);
    worker_.watch_for(job.known.triggers());
  }

  void work(bool shrinks_pending) {
    exchange();
    for (ProgramFile& file : shrinks_pending ? Inbox(folder_.pending).take(worker_.rules())
                                             : std::vector<ProgramFile>{}) {
      held_.push_back(file.path);
      take(drawn_from(std::move(file.source.program)), false);
    }
    while (goes_on()) {
      if (Clock::now() > next_exchange_) exchange();
      // A large corpus must not keep a short run from drawing anything new.
      const bool imports = !imports_.empty() && search_.result().programs % 8 != 0;
      take(search_.steered(imports ? drawn_from(std::move(imports_.front())) : guide_.next()),
           !imports);
      if (imports) imports_.pop_front();
    }
  }

 private:
  [[nodiscard]] Drawn drawn_from(Program program) const {
    const auto& profiles = job_.report.profiles;
    const auto profile = std::ranges::find(profiles, program.family(), family_of);
    return {std::move(program), profile == profiles.end() ? profiles.front() : *profile};
  }

  bool goes_on() {
    const SearchResult& result = search_.result();
    effort_.tally = static_cast<const Tally&>(result);
    effort_.situation_marks = guide_.situation_marks();
    effort_.code_marks = guide_.code_marks();
    if (result.programs % 16 == 0) effort_.cpu_seconds = worker_.cpu_seconds();
    if (result.programs % 256 == 0) effort_.megabytes = resident_megabytes(0) + worker_.megabytes();
    return go_on_(effort_) && search_.has_budget();
  }

  void take(Drawn drawn, bool is_own) {
    const Marks marks = search_.take(drawn);
    for (const std::string& file : std::exchange(held_, {})) std::filesystem::remove(file);
    if (guide_.learn(drawn.program, marks) && is_own) {
      corpus_.skip(keep_program(folder_.corpus, drawn.program));
    }
  }

  /// Takes in what other jobs and earlier runs have found.
  void exchange() {
    for (const ProgramFile& file : findings_.take(worker_.rules())) {
      const auto failure = worker_.run(file.source.program).failure;
      if (failure) search_.recognise({file.source.program, *failure});
    }
    const auto& profiles = job_.report.profiles;
    for (ProgramFile& file : corpus_.take(worker_.rules())) {
      if (std::ranges::count(profiles, file.source.program.family(), family_of) == 0) continue;
      imports_.push_back(std::move(file.source.program));
    }
    next_exchange_ = Clock::now() + std::chrono::seconds(5);
  }

  /// Shrinking can take a while, and the process may be killed meanwhile.
  void hold(const Finding& found) {
    const Program program = up_to_failure(found.program, found.failure);
    try {
      const std::string sentence = describe_failure(parse(format(program, " ")), found.failure);
      held_.push_back(keep_program(folder_.pending, program, sentence));
    } catch (const EnvironmentError& error) {
      throw not_kept(error.what(), program);
    }
  }

  const Job& job_;
  const Folder& folder_;
  const std::function<bool(const Effort&)>& go_on_;
  Worker worker_;
  Guide guide_;
  Search search_;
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
                const std::function<bool(const Effort&)>& go_on) {
  Shift(job, folder, seed, go_on).work(shrinks_pending);
}

}  // namespace hookproof
