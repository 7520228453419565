#include "properties/engine/worker/pool.h"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>
#include <utility>

#include "model/program/printable.h"

namespace hookproof {
namespace {

/// How long a job may be silent after Order::finish, and after Order::stop_now.
constexpr double seconds_to_finish = 60;
constexpr double seconds_to_stop = 5;

}  // namespace

void JobStats::merge(const JobStats& other) {
  search_stats.merge(other.search_stats);
  cpu_seconds += other.cpu_seconds;
  has_failure |= other.has_failure;
  has_failed_task |= other.has_failed_task;
  minimum_left = std::max(minimum_left, other.minimum_left);
  survey_left = std::max(survey_left, other.survey_left);
  situation_signals = std::max(situation_signals, other.situation_signals);
  code_signals = std::max(code_signals, other.code_signals);
  megabytes = std::max(megabytes, other.megabytes);
}

Pool::Pool(std::function<pid_t()> fork, std::size_t size) : fork_(std::move(fork)) {
  while (posts_.size() < size) posts_.push_back(share<Posted<JobStats>>());
}

Pool::~Pool() {
  for (const Running& running : running_) {
    if (kill(running.process, SIGKILL) == 0) waitpid(running.process, nullptr, 0);
  }
}

void Pool::start(const std::function<void()>& work) {
  if (++started_ == posts_.size()) posts_.push_back(share<Posted<JobStats>>());
  const pid_t parent = getpid();
  std::cout.flush();
  const pid_t process = fork_();
  if (process < 0) fail_system("start a job");
  if (process > 0) return running_.push_back({process, started_});
  become_child_of(parent);
  own_ = started_;
  running_.clear();
  try {
    const ChildReaper reaper;
    work();
  } catch (const std::exception& error) {
    std::cerr << "hookproof: " << printable(error.what()) << '\n';
    _exit(3);
  }
  _exit(0);
}

bool Pool::is_stuck(Running& running, double seconds_passed) const {
  const std::size_t posts = posts_[running.job]->version();
  const bool has_posted = std::exchange(running.posts_seen, posts) != posts;
  running.silent_seconds += seconds_passed;
  if (has_posted || order() == Order::go_on) running.silent_seconds = 0;
  return running.silent_seconds > (order() == Order::finish ? seconds_to_finish : seconds_to_stop);
}

std::vector<int> Pool::take_losses() {
  const double seconds_passed = clock_.tick();
  for (Running& running : running_) {
    if (is_stuck(running, seconds_passed)) kill(running.process, SIGKILL);
  }
  std::vector<int> losses;
  std::erase_if(running_, [&](const Running& running) {
    int status = 0;
    if (waitpid(running.process, &status, WNOHANG) == 0) return false;
    if (WIFEXITED(status) ? status != 0 : order() == Order::go_on) losses.push_back(status);
    return true;
  });
  return losses;
}

JobStats Pool::stats_of_others() const {
  JobStats total;
  for (const auto& posted : posts_) {
    if (posted != posts_[own_]) total.merge(posted->read());
  }
  return total;
}

}  // namespace hookproof
