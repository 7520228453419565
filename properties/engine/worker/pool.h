// The forks among which a command divides its work: the jobs of a check, of a campaign and of an
// earlier version, and the job that passes a campaign's work on to a cluster. Each job posts its
// statistics in shared memory, and all of them follow one order.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "properties/engine/run/search_stats.h"
#include "properties/engine/worker/process.h"

namespace hookproof {

enum class Order : std::uint8_t {
  go_on,
  /// Finish running and shrinking the current program, and then end.
  finish,
  stop_now
};

struct JobStats {
  SearchStats search_stats{};
  double cpu_seconds = 0;
  /// A job has seen a failure that is not a known bug. It may still be shrinking that failure.
  bool has_failure = false;
  /// A round or shard on a cluster has exited with status 1, which means a finding.
  bool has_failed_task = false;
  /// These five are the maximum over the jobs, not the sum. The first two count what a campaign has
  /// yet to run of a network's minimum, and of the survey of its switches.
  std::size_t minimum_left = 0;
  std::size_t survey_left = 0;
  std::size_t situation_signals = 0;
  std::size_t code_signals = 0;
  std::size_t megabytes = 0;

  void merge(const JobStats& other);
};

/// A job calls this at least once a second, to report its statistics and to learn whether to go on.
using Supervisor = std::function<Order(const JobStats&)>;

class Pool {
 public:
  static constexpr std::size_t most_jobs = 1024;

  /// `fork` works as fork(2) does. The first `size` jobs see each other's statistics. Job 0 is the
  /// process that makes the pool.
  explicit Pool(std::function<pid_t()> fork, std::size_t size = 1);
  Pool(const Pool&) = delete;
  Pool& operator=(const Pool&) = delete;
  /// Kills the jobs that are still running.
  ~Pool();

  /// Starts the next job, and returns only in job 0. If `work` throws, the job prints the error and
  /// exits with status 3. Throws EnvironmentError.
  void start(const std::function<void()>& work);
  /// Takes note of the jobs that have ended, and returns the wait status of each that was lost. It
  /// kills a job that has been told to end and has been silent for long.
  std::vector<int> take_losses();
  [[nodiscard]] bool is_running() const { return !running_.empty(); }

  /// An order can only become more urgent.
  void give(Order order) { *order_ = std::max(order_->load(), order); }
  [[nodiscard]] Order order() const { return *order_; }

  /// The number of the job that this process is.
  [[nodiscard]] std::size_t own() const { return own_; }
  void post(const JobStats& job_stats) { posts_[own_]->post(job_stats); }
  [[nodiscard]] JobStats stats_of_others() const;

 private:
  struct Running {
    pid_t process;
    std::size_t job;
    std::size_t posts_seen = 0;
    double silent_seconds = 0;
  };

  bool is_stuck(Running& running, double seconds_passed) const;

  std::function<pid_t()> fork_;
  std::shared_ptr<std::atomic<Order>> order_ = share<std::atomic<Order>>();
  std::vector<std::shared_ptr<Posted<JobStats>>> posts_;
  std::size_t own_ = 0;
  std::size_t started_ = 0;
  std::vector<Running> running_;
  WakingClock clock_;
};

}  // namespace hookproof
