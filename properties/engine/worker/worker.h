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
#include <unordered_set>
#include <vector>

#include "properties/engine/run/runner.h"
#include "properties/engine/run/search_stats.h"
#include "properties/engine/subject/locatable.h"
#include "properties/engine/worker/process.h"
#include "properties/engine/worker/program_log.h"

namespace hookproof {

/// How soon a worker should give up the program that it is running. Even so, the program gets one
/// second to finish.
enum class Urgency : std::uint8_t {
  none,
  /// The time is up. A step that shows no progress is still waited for, because it may be a hang.
  soon,
  now
};

/// A program was given up, so nothing is known about it.
struct Stopped : std::runtime_error {
  Stopped() : std::runtime_error("the run was stopped") {}
};

/// Not thread-safe.
class Worker {
 public:
  using Duration = std::chrono::milliseconds;
  static constexpr std::size_t default_megabytes = 1024;
  static constexpr Duration default_timeout = std::chrono::seconds(20);
  /// How long the library may be idle while it starts.
  static constexpr Duration start_up_limit(Duration timeout) { return timeout * 3 / 2; }

  /// A step has hung once it has made no progress for `timeout`, as IdleTimer measures that. Large
  /// programs and the slower families get more time. The child starts when it is first needed,
  /// which on a GPU takes seconds.
  explicit Worker(Library& library, std::string device = "cpu", Duration timeout = default_timeout,
                  std::shared_ptr<CpuClock> clock = std::make_shared<CpuClock>());
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  [[nodiscard]] const Rules& rules() const { return rules_; }
  [[nodiscard]] const std::string& device() const { return device_; }
  /// Starts the child now, if there is none. Throws EnvironmentError if the library cannot start.
  void start();
  /// Ends the child, so that the next one sees what has changed in this process.
  void restart() { reap(); }
  /// Has the library prepare for a family, in this process. Otherwise the first program does that.
  void prepare(Family family);
  /// Sets how much one program may add to the child's memory.
  void limit_memory(std::size_t megabytes) { max_megabytes_ = megabytes; }
  [[nodiscard]] std::size_t memory_limit() const { return max_megabytes_; }
  /// Works as fork(2) does. In the fork, this worker has no child yet, and its clock goes on from
  /// the present time.
  pid_t fork_job();

  /// Sets the triggers and excuses for all later runs.
  void watch_for(std::vector<Trigger> triggers);
  /// What becomes of the text that the subject prints once it has started. The default shows it
  /// until the first crash, whose message would otherwise come again for each step of shrinking.
  enum class Output : std::uint8_t { shown, until_lost, hidden };
  void set_output(Output output);
  /// `urgency` is asked again and again while the worker waits for its child.
  void stop_when(std::function<Urgency()> urgency) { urgency_ = std::move(urgency); }
  [[nodiscard]] const std::function<Urgency()>& urgency_source() const { return urgency_; }
  [[nodiscard]] Urgency urgency() const { return urgency_ ? urgency_() : Urgency::none; }

  /// How long a step that shows no progress is waited for. The shorter waits may see a hang where
  /// there is none, so they are only for programs that resemble one which has hung already.
  enum class Wait : std::uint8_t { full, brief, hasty };
  struct Options {
    Wait wait = Wait::full;
    /// Uses a child that has run no other program. A program with earlier programs always gets one.
    bool fresh = false;
    /// Uses no triggers and no excuses.
    bool plain = false;
    /// First collects the garbage that the programs before it have left.
    bool collected = false;
    /// These fill in Verdict::trace, Verdict::signals and Verdict::executed_lines.
    bool traced = false;
    bool with_signals = false;
    Recording records = Recording::nothing;
  };
  /// Runs the program in the child and compares it with the model. If the child crashes or hangs,
  /// the result is a failure of Law::safe, and the next call starts a new child. Throws LimitError
  /// if the program is too large, EnvironmentError if the library cannot start, and Stopped.
  Verdict run(const Program& program, Options options);
  Verdict run(const Program& program) { return run(program, Options{}); }

  struct Batch {
    /// The counts of the programs that passed, or met a known bug.
    SearchStats passed;
    /// The verdict on the program after those, if that one failed.
    std::optional<Verdict> verdict;
    bool stopped = false;
  };
  /// Starts a child that has `sequence`, for run_batch().
  void feed(Sequence sequence);
  /// Has the child generate and run programs itself for a moment, from `first` up to `end`, which
  /// is faster than sending each. It stops before a program that needs run(), so it may run none.
  Batch run_batch(std::size_t first, std::size_t end, Wait wait);

  /// Returns the programs that the latest child was given, including its last one.
  [[nodiscard]] const ProgramLog& history() const { return history_; }
  /// Whether run() has seen this network's program pass, alone or as the start of a longer one.
  /// Shrinking meets the same few short programs again and again, and each of them costs a model.
  [[nodiscard]] bool has_passed(const Program& program) const;
  /// Whether there is a child that has run a program.
  [[nodiscard]] bool is_used() const { return child_ > 0 && requests_ > 0; }

  /// Returns the CPU time of this process and its workers, without their start-up.
  [[nodiscard]] double cpu_seconds() const { return clock_->seconds(); }
  void add_cpu_seconds(double seconds) { clock_->offset_seconds += seconds; }
  [[nodiscard]] std::size_t megabytes() const;

 private:
  /// What both processes see. The parent can still read it after the child has crashed.
  struct Shared {
    Progress progress;
    /// The programs that this child has begun, and those that it has finished.
    std::atomic<std::size_t> begun = 0;
    std::atomic<std::size_t> finished = 0;
    /// The running program's family and size, which decide its timeout.
    std::atomic<Family> family = Family::hooks;
    std::atomic<std::size_t> size = 0;
    /// One of Program::earlier is running.
    std::atomic<bool> in_earlier = false;
    /// The batch's counts. The parent reads them only after the child has answered or ended.
    SearchStats passed;
  };

  /// A request is sent as its raw bytes. Unless it is for a batch, a program's text follows.
  struct Request {
    Options options{};
    bool is_batch = false;
    std::size_t first = 0;
    std::size_t end = 0;
  };

  /// Returns the failure of a program that a reused process lost before its first operation.
  static Failure failure_before_start(const Step& ending);

  // worker.cpp
  void spawn();
  void note_passes(Program program, const Verdict& verdict);
  /// Replaces a child that has grown large over many programs.
  void limit_growth();
  /// Returns the child's reply, or else a step that says how the child was lost.
  std::variant<Verdict, Step> ask(const Request& request, std::string_view program_text);
  /// Returns the verdict for a child that was lost, or nothing if the subject had no part in that.
  [[nodiscard]] std::optional<Verdict> lost_in(const Program& program, const Step& ending);
  /// Kills the child and every process that it started. Returns how the child ended.
  std::string reap();

  // worker_wait.cpp
  /// These wait until the child has replied or ended. If it must be killed first, they return why.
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
  /// The sequence as it was fed. `sequence_` is a copy, because asking a sequence may advance it.
  std::shared_ptr<const Sequence> unasked_;
  Sequence sequence_;
  ProgramLog history_;
  /// The hashes of the programs for has_passed().
  std::unordered_set<std::size_t> passed_;
  Duration timeout_;
  std::size_t max_megabytes_ = default_megabytes;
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
  std::bitset<families.size()> prepared_;
};

}  // namespace hookproof
