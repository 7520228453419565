// A library is loaded in the command's own process, so a hang there is beyond a Worker's timeout.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "properties/engine/worker/worker.h"

namespace hookproof {

/// While this object lives, a thread ends the whole command if the process is idle for `limit` or
/// is interrupted. Destroy it before the process forks a worker.
class Watchdog {
 public:
  /// `report_interrupt` runs on that thread, and must not touch the library.
  Watchdog(Worker::Duration limit, std::function<void()> report_interrupt);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

 private:
  void watch(Worker::Duration limit) const;

  std::function<void()> report_interrupt_;
  std::atomic<bool> is_over_ = false;
  std::thread thread_;
};

}  // namespace hookproof
