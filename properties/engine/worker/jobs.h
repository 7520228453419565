// Processes that share one search. Job 0 is the process that makes this object, and the others are
// its forks, each with a worker of its own. The search's programs are numbered, and each job claims
// the next numbers that are free.
#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "properties/engine/worker/worker.h"

namespace hookproof {

class Jobs {
 public:
  static constexpr std::size_t most = 1024;
  /// No program has this number or a higher one.
  static constexpr std::size_t past_programs = std::numeric_limits<std::size_t>::max() / 2;

  Jobs(Worker& worker, std::size_t count);
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;
  /// Kills the jobs that are still running.
  ~Jobs();

  /// Runs `work` in every job. It returns in job 0 only, as soon as that job's own work has ended.
  void run(const std::function<void()>& work);
  /// For job 0: waits for the others, and calls `meanwhile` again and again. Once they are
  /// called off, it waits only a few seconds more.
  void join(const std::function<void()>& meanwhile);
  /// Has the other jobs give up what they are running.
  void call_off();
  [[nodiscard]] bool is_called_off() const;
  /// For job 0: says how another job was lost, or is empty if none was.
  [[nodiscard]] const std::string& loss() const { return loss_; }

  /// Returns the first of `count` numbers that are now this job's, and the end of them. A job that
  /// is alone gets all numbers at once.
  std::pair<std::size_t, std::size_t> claim(std::size_t count);
  /// Says that this job has done with all of its programs before that number.
  void stand_at(std::size_t number);
  /// Says that this job has done with all of its programs.
  void stand_past_programs() { stand_at(past_programs + own_); }
  /// Waits until no other job stands before this one. Throws Stopped.
  void await_turn();

  /// Shows this job's counts and CPU time to the others.
  void post(const SearchStats& search_stats);
  void add_others_to(SearchStats& search_stats) const;
  [[nodiscard]] double cpu_seconds_of_others() const;

  /// Sends a message to every other job. They all get the messages in one order.
  void publish(const std::string& message);
  /// Returns the other jobs' messages since the last call.
  std::vector<std::string> news();

  [[nodiscard]] bool is_alone() const { return members_.size() == 1; }

 private:
  struct Common;
  struct Member;

  [[noreturn]] void work_in_fork(pid_t parent, const std::function<void()>& work);
  /// For job 0: takes note of the jobs that have ended, and passes an interrupt on to the rest.
  void look_after_others();

  Worker& worker_;
  std::shared_ptr<Common> common_;
  std::vector<std::shared_ptr<Member>> members_;
  std::size_t own_ = 0;
  /// For job 0: the process of each other job that is still running.
  std::vector<pid_t> forks_;
  std::string loss_;
  double cpu_seconds_before_ = 0;
  /// The messages are appended to a file in memory, of which this job has read that many bytes.
  int journal_ = -1;
  std::size_t bytes_read_ = 0;
};

}  // namespace hookproof
