// A campaign's jobs on this machine. Each job is a fork with its own Worker, so a subject's crash
// does not end the job. A job that is killed from outside is replaced.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <iostream>
#include <thread>

#include "fuzz/campaign/fuzz_loop.h"
#include "model/program/printable.h"
#include "properties/command/interrupt.h"
#include "properties/engine/worker/process.h"

namespace hookproof {
namespace {

constexpr std::size_t max_losses = 100;
/// A job posts its statistics at least once a second, even while it waits. A job that was asked to
/// stop is killed if it posts nothing for this many calls of poll(), which take 100 ms each.
constexpr std::size_t max_silent_naps = 600;
constexpr std::size_t max_silent_naps_if_interrupted = 30;

struct SharedStats {
  std::atomic<Order> order = Order::go_on;
  Posted<JobStats> job_stats;
};

class LocalJobs : public JobPool {
 public:
  LocalJobs(const Invocation& invocation, const Folder& folder, std::uint64_t seed)
      : invocation_(invocation), folder_(folder), seed_(seed) {
    for (std::size_t left = invocation.options.jobs.value_or(cores()); left > 0; --left) start();
  }
  LocalJobs(const LocalJobs&) = delete;
  LocalJobs& operator=(const LocalJobs&) = delete;
  ~LocalJobs() override {
    for (const Member& member : members_) {
      if (member.process > 0 && kill(member.process, SIGKILL) == 0)
        waitpid(member.process, nullptr, 0);
    }
  }

  bool poll() override {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    const std::size_t lost_before = losses_;
    for (Member& member : members_) {
      int status = 0;
      if (member.process > 0 && stop_requested_ && is_stuck(member)) kill(member.process, SIGKILL);
      if (member.process < 0 || waitpid(member.process, &status, WNOHANG) <= 0) continue;
      member.process = -1;
      if (status == 0 || (stop_requested_ && WIFSIGNALED(status))) continue;
      if (WIFEXITED(status) || ++losses_ > max_losses) {
        throw EnvironmentError("the campaign has stopped, because a job " +
                               describe_ending(status) + ". The same command resumes it");
      }
      std::cerr << "hookproof: a job " << describe_ending(status) << ", and is replaced\n";
    }
    for (std::size_t lost = lost_before; lost < losses_; ++lost) start();
    return std::ranges::any_of(members_, [](const Member& member) { return member.process > 0; });
  }

  void request_stop() override {
    stop_requested_ = true;
    for (const Member& member : members_)
      member.shared->order = interrupted() ? Order::stop_now : Order::finish;
  }

  [[nodiscard]] JobStats job_stats() const override {
    JobStats total;
    for (const Member& member : members_) total.merge(member.shared->job_stats.read());
    return total;
  }

 private:
  struct Member {
    std::shared_ptr<SharedStats> shared;
    pid_t process;
    std::size_t version_seen = 0;
    std::size_t silent_naps = 0;
  };

  static bool is_stuck(Member& member) {
    const std::size_t version = member.shared->job_stats.version();
    if (std::exchange(member.version_seen, version) != version) member.silent_naps = 0;
    return ++member.silent_naps >
           (interrupted() ? max_silent_naps_if_interrupted : max_silent_naps);
  }

  void start() {
    const auto shared = share<SharedStats>();
    const pid_t parent = getpid();
    std::cout.flush();
    const pid_t process = invocation_.library->fork();
    if (process < 0) fail_system("start a job");
    if (process > 0) return members_.push_back({shared, process});
    become_child_of(parent);
    try {
      const ChildReaper reaper;
      run_fuzz_loop(invocation_, folder_, seed_ + members_.size(), members_.empty() || losses_ > 0,
                    [&](const JobStats& job_stats) {
                      shared->job_stats.post(job_stats);
                      return interrupted() ? Order::stop_now : shared->order.load();
                    });
    } catch (const std::exception& error) {
      std::cerr << "hookproof: " << printable(error.what()) << '\n';
      _exit(exit_code::broken);
    }
    _exit(0);
  }

  const Invocation& invocation_;
  const Folder& folder_;
  std::uint64_t seed_;
  std::vector<Member> members_;
  std::size_t losses_ = 0;
  bool stop_requested_ = false;
};

}  // namespace

std::unique_ptr<JobPool> start_jobs(const Invocation& invocation, const Folder& folder,
                                    std::uint64_t seed) {
  return std::make_unique<LocalJobs>(invocation, folder, seed);
}

}  // namespace hookproof
