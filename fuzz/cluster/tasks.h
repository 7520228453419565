// Runs the hookproof command on a Dask cluster, in tasks. Dask chooses each task's worker, and runs
// the task again if it is lost. This side decides only when to stop waiting.
#pragma once

#include <map>
#include <nlohmann/json.hpp>

#include "properties/command/invocation.h"
#include "properties/engine/worker/peer.h"
#include "properties/engine/worker/pool.h"

namespace hookproof {

/// The contents of files, by their paths in a task's folder.
using Files = std::map<std::string, std::string>;
/// Adds the program file, or those in the folder, as `there/NAME`.
void add_programs(Files& files, const std::string& path, const std::string& there);

struct Work {
  std::string verb;
  /// What a task is called in messages.
  std::string noun;
  /// The budget, which begins when the cluster has a worker.
  double seconds;
  /// A task that is run again repeats its programs, so only its last attempt counts.
  bool counts_once;
  /// Submits a task if there is one to run. It is called whenever a thread is free.
  std::function<void(class Tasks&)> offer;
  /// Gets each file that a task saves under `out/`, and nothing for a pending one that it deletes.
  std::function<void(const std::string& name, const std::optional<std::string>& text)> receive;
  /// If set, gets the number of each task that has ended.
  std::function<void(std::size_t)> on_end{};
};

class Tasks {
 public:
  static constexpr double shortest_seconds = 0.5;

  Tasks(const Invocation& invocation, Work work);

  /// Returns when no task is left and none is offered. Throws EnvironmentError if the cluster
  /// fails, after it has collected what it can.
  void run(const Supervisor& supervisor);

  /// The task also gets the known bugs and the subject's file. Pending programs that another task
  /// is shrinking are left out. `subject`, if given, takes the place of the invocation's.
  void submit(std::vector<std::string> arguments, double seconds, Files files = {},
              const std::string& subject = "");
  [[nodiscard]] double seconds_left() const;
  [[nodiscard]] std::size_t threads() const { return threads_; }
  [[nodiscard]] std::size_t submitted() const { return submitted_; }
  [[nodiscard]] bool is_idle() const { return running_.empty(); }
  [[nodiscard]] JobStats stats() const;

 private:
  struct Task {
    double heard_at;
    /// It began late, or began again, and so would end after the budget.
    bool is_late = false;
    bool is_cancelled = false;
    std::size_t attempts = 0;
    JobStats stats{};
    std::set<std::string> pending{};
  };

  void step(const Supervisor& supervisor);
  void take_news(const nlohmann::json& news);
  void take_files(const nlohmann::json& news, Task& task);
  void look_after_tasks();
  void cancel(std::size_t number);
  void end(std::size_t number);
  [[nodiscard]] bool is_overdue(double heard_at, double usual_seconds) const;

  const Invocation& invocation_;
  Work work_;
  /// The subject as the workers name it, and the files that every task gets.
  std::string subject_;
  Files common_;
  /// How long a task may run past its budget.
  double grace_seconds_;
  Peer client_;
  std::map<std::size_t, Task> running_;
  std::size_t submitted_ = 0;
  std::size_t threads_ = 0;
  JobStats ended_;
  bool is_stopping_ = false;
  std::optional<Stopwatch> since_start_;
  /// The times below are on this clock.
  WakingClock clock_;
  double scheduler_heard_at_ = 0;
  double worker_seen_at_ = 0;
  double task_heard_at_ = 0;
  double task_ended_at_ = -1;
};

}  // namespace hookproof
