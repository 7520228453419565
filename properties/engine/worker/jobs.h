// The jobs of a Pool that share one search, each with a worker of its own. The search's programs
// are numbered, and each job claims the next numbers that are free.
#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "properties/engine/worker/pool.h"
#include "properties/engine/worker/worker.h"

namespace hookproof {

class Jobs {
 public:
  /// No program has this number or a higher one.
  static constexpr std::size_t past_programs = std::numeric_limits<std::size_t>::max() / 2;

  Jobs(Worker& worker, std::size_t count);
  Jobs(const Jobs&) = delete;
  Jobs& operator=(const Jobs&) = delete;
  ~Jobs();

  /// Runs `work` in every job. It returns in job 0 only, as soon as that job's own work has ended.
  void run(const std::function<void()>& work);
  /// For job 0: waits for the others, and calls `meanwhile` again and again.
  void join(const std::function<void()>& meanwhile);
  /// Has the other jobs give up what they are running.
  void call_off() { pool_.give(Order::stop_now); }
  [[nodiscard]] bool is_called_off() const { return pool_.order() == Order::stop_now; }
  /// For job 0: says how another job was lost, or is empty if none was.
  [[nodiscard]] const std::string& loss() const { return loss_; }

  /// Returns the first of `count` numbers that are now this job's, and the end of them. A job that
  /// is alone gets all numbers at once.
  std::pair<std::size_t, std::size_t> claim(std::size_t count);
  /// Says that this job has done with all of its programs before that number.
  void stand_at(std::size_t number) { common_->positions[own()] = number; }
  /// Says that this job has done with all of its programs.
  void stand_past_programs() { stand_at(past_programs + own()); }
  /// Waits until no other job stands before this one. Throws Stopped.
  void await_turn();

  /// Shows this job's counts and CPU time to the others.
  void post(const SearchStats& search_stats);
  [[nodiscard]] JobStats stats_of_others() const { return pool_.stats_of_others(); }

  /// Sends a message to every other job. They all get the messages in one order.
  void publish(const std::string& message);
  /// Returns the other jobs' messages since the last call.
  std::vector<std::string> news();

  [[nodiscard]] bool is_alone() const { return count_ == 1; }
  [[nodiscard]] std::size_t own() const { return pool_.own(); }

 private:
  struct Common {
    std::atomic<std::size_t> unclaimed = 0;
    std::atomic<std::size_t> bytes_published = 0;
    std::array<std::atomic<std::size_t>, Pool::most_jobs> positions{};
  };

  /// For job 0: takes note of the jobs that have ended, and passes an interrupt on to the rest.
  void look_after_others();

  Worker& worker_;
  std::size_t count_;
  Pool pool_;
  std::shared_ptr<Common> common_ = share<Common>();
  std::string loss_;
  double cpu_seconds_before_ = 0;
  /// The messages are appended to a file in memory, of which this job has read that many bytes.
  int journal_ = -1;
  std::size_t bytes_read_ = 0;
};

}  // namespace hookproof
