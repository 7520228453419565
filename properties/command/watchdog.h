// Loading a library runs its code in the command's own process, where no worker can be given up.
#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "properties/engine/worker/worker.h"

namespace hookproof {

/// While it lives, a thread ends the whole command if this process is silent for `limit`, or is
/// interrupted. It must be gone before the process forks a worker.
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
