// A library is loaded in the command's own process, so a hang there is beyond a Worker's timeout.
#include <unistd.h>

#include <atomic>
#include <iostream>
#include <thread>

#include "properties/command/interrupt.h"
#include "properties/command/invocation.h"

namespace hookproof {
namespace {

[[noreturn]] void end_command(int status) {
  std::cout.flush();
  ChildReaper::end_children();
  _exit(status);
}

/// While this object lives, a thread ends the whole command if the process is idle for `limit` or
/// is interrupted. That thread must not touch the library.
class Watchdog {
 public:
  Watchdog(Invocation& invocation, Worker::Duration limit)
      : status_(invocation.status), thread_(&Watchdog::watch, this, std::ref(invocation), limit) {}
  ~Watchdog() {
    is_over_ = true;
    thread_.join();
    status_.end();
    catch_interrupts();  // The library may have installed its own signal handlers.
  }

 private:
  void watch(Invocation& invocation, Worker::Duration limit) const {
    // Sleep only briefly, because the destructor has to wait for this thread.
    constexpr int naps_per_slice = 10;
    IdleTimer idle(getpid(), false);
    for (int naps = 1; !is_over_; ++naps) {
      std::this_thread::sleep_for(IdleTimer::slice / naps_per_slice);
      invocation.status.tick();
      if (interrupted()) {
        invocation.status.end();
        report_interrupted_start(invocation.options, invocation.report.subject);
        end_command(exit_code::interrupted);
      }
      if (naps % naps_per_slice == 0 && idle.tick() > limit) {
        std::cerr << "hookproof: the subject hung while it was being loaded\n";
        end_command(exit_code::broken);
      }
    }
  }

  StatusLine& status_;
  std::atomic<bool> is_over_ = false;
  std::thread thread_;
};

}  // namespace

void Invocation::watched(const std::string& activity, const std::function<void()>& work,
                         std::optional<Worker::Duration> limit) {
  status.begin(activity);
  const Watchdog watchdog(*this, limit.value_or(Worker::start_up_limit(timeout())));
  work();
}

}  // namespace hookproof
