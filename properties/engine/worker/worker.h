// Runs programs in a long-lived child process, so that a subject that crashes, hangs, exits or eats
// memory gives a failure like any other. The child is forked with the library already loaded, so
// replacing it is cheap.
#pragma once

#include <sys/types.h>

#include <bitset>
#include <chrono>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "properties/engine/worker/program_log.h"
#include "properties/engine/worker/process.h"
#include "properties/engine/run/runner.h"
#include "properties/engine/run/search_stats.h"

namespace hookproof {

/// How soon a worker should give up the program that it runs. Either way it gives it a second.
enum class Urgency : std::uint8_t {
  none,
  /// Time is up. A step that is silent is still waited for, because it may be a hang.
  soon,
  now
};

/// A program was given up, so nothing is known of it.
struct Stopped : std::runtime_error {
  Stopped() : std::runtime_error("the run was stopped") {}
};

class Worker {
 public:
  using Duration = std::chrono::milliseconds;
  /// What one program may add to a worker's memory.
  static constexpr std::size_t max_megabytes = 1024;
  static constexpr Duration default_timeout = std::chrono::seconds(20);
  /// The silence that start-up is allowed.
  static constexpr Duration start_up_limit(Duration timeout) { return timeout * 3 / 2; }

  /// A step has hung once it has been silent for `patience`, as the class IdleTimer counts it. Large
  /// programs and the slower families get more. The child starts when it is first needed, which on
  /// a GPU takes seconds.
  explicit Worker(Library& library, std::string device = "cpu", Duration timeout = default_timeout,
                  std::shared_ptr<CpuClock> clock = std::make_shared<CpuClock>());
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  [[nodiscard]] const Rules& rules() const { return rules_; }
  [[nodiscard]] const std::string& device() const { return device_; }
  /// Starts the child now, if there is none. Throws EnvironmentError if the library cannot start.
  void start();
  /// Has the library prepare for a family, in this process. The first program does that otherwise.
  void prepare(Family family);
  /// For Verdict::known and for excuses, from now on.
  void watch_for(std::vector<Trigger> triggers);
  /// What becomes of what the subject prints once it has started. A crash's report would come again
  /// for each step of shrinking, so the default is `until_lost`.
  enum class Output : std::uint8_t { shown, until_lost, hidden };
  void set_output(Output output);
  /// It is asked while the worker waits.
  void stop_when(std::function<Urgency()> urgency) { urgency_ = std::move(urgency); }
  [[nodiscard]] Urgency urgency() const { return urgency_ ? urgency_() : Urgency::none; }

  /// How long a silent step is waited for. The shorter waits may see a hang where there is none, so
  /// they are for programs like one that has hung already.
  enum class Wait : std::uint8_t { full, brief, hasty };
  struct Options {
    Wait wait = Wait::full;
    /// In a process that has run no other program. One with earlier programs always is.
    bool fresh = false;
    /// With no triggers and no excuses.
    bool plain = false;
    /// After collecting the garbage of the programs before it.
    bool collected = false;
    /// With Verdict::trace, and with Verdict::marks.
    bool traced = false;
    bool with_signals = false;
  };
  /// Both throw LimitError, EnvironmentError and Stopped.
  Verdict run(const Program& program, Options options);
  Verdict run(const Program& program) { return run(program, Options{}); }

  struct Batch {
    /// Those that passed, or met a known bug.
    SearchStats passed;
    /// Of the program after them, if that failed.
    std::optional<Verdict> verdict;
    bool stopped = false;
  };
  /// For run_batch(). It starts the child.
  void feed(Sequence sequence);
  /// Has the child draw and run programs itself for a moment, from `first` up to `end`, which
  /// spares sending each. It stops before one that needs run(), so it may have run none.
  Batch run_batch(std::size_t first, std::size_t end, Wait wait);

  /// What the latest child was given, up to and with its last program.
  [[nodiscard]] const ProgramLog& history() const { return history_; }
  /// Whether there is a child that has run a program.
  [[nodiscard]] bool is_used() const { return child_ > 0 && requests_ > 0; }

  /// Of this process and its workers, without their start-up.
  [[nodiscard]] double cpu_seconds() const { return clock_->seconds(); }
  [[nodiscard]] std::size_t megabytes() const;

 private:
  struct Shared;
  struct Request;

  // worker.cpp
  void spawn();
  /// Replaces a child that has grown large over many programs.
  void limit_growth();
  /// The reply, or else how the child was lost.
  std::variant<Verdict, Step> ask(const Request& request, std::string_view program_text);
  /// The verdict for a child that was lost. Empty if the subject had no part in that.
  [[nodiscard]] std::optional<Verdict> lost_in(const Program& program, const Step& ending);
  /// Kills the child and all that it started. Says how it ended.
  std::string reap();

  // worker_wait.cpp
  /// Waits until the child has replied or ended. Otherwise it says why the child must be stopped.
  [[nodiscard]] std::optional<std::string> await_start();
  [[nodiscard]] std::optional<std::string> await_reply(Wait wait);
  [[nodiscard]] bool has_news() const;
  [[nodiscard]] Duration idle_time_allowed(Wait wait) const;
  void stop_if_due(const Stopwatch& waited, bool has_moved);

  // worker_child.cpp
  [[noreturn]] void serve(int socket);
  Verdict answer(std::string_view message, TwinCache& twins);
  Verdict serve_batch(std::size_t first, std::size_t end, TwinCache& twins);
  Verdict run_here(const Program& program, const RunOptions& options);

  Library& library_;
  Rules rules_;
  std::string device_;
  std::vector<Trigger> triggers_;
  /// As it was fed. A copy is asked, since asking may move it on.
  std::shared_ptr<const Sequence> unasked_;
  Sequence sequence_;
  ProgramLog history_;
  Duration timeout_;
  std::function<Urgency()> urgency_;
  std::shared_ptr<Shared> shared_;
  std::shared_ptr<CpuClock> clock_;
  pid_t child_ = -1;
  int socket_ = -1;
  std::size_t requests_ = 0;
  std::size_t kills_ = 0;
  std::size_t megabytes_at_start_ = 0;
  bool has_started_ = false;
  Output output_ = Output::until_lost;
  std::bitset<family_names.size()> prepared_;
};

}  // namespace hookproof
