#include "properties/command/watchdog.h"

#include <unistd.h>

#include <iostream>
#include <utility>

#include "properties/command/interrupt.h"
#include "properties/command/options.h"

namespace hookproof {
namespace {

[[noreturn]] void end_command(int status) {
  std::cout.flush();
  ChildReaper::end_children();
  _exit(status);
}

}  // namespace

Watchdog::Watchdog(Worker::Duration limit, std::function<void()> report_interrupt)
    : report_interrupt_(std::move(report_interrupt)), thread_([this, limit] { watch(limit); }) {}

Watchdog::~Watchdog() {
  is_over_ = true;
  thread_.join();
  catch_interrupts();  // The library may have installed its own signal handlers.
}

void Watchdog::watch(Worker::Duration limit) const {
  // Sleep only briefly, because the destructor has to wait for this thread.
  constexpr int naps_per_slice = 10;
  IdleTimer idle(getpid(), false);
  for (int naps = 1; !is_over_; ++naps) {
    std::this_thread::sleep_for(IdleTimer::slice / naps_per_slice);
    if (interrupted()) {
      report_interrupt_();
      end_command(exit_code::interrupted);
    }
    if (naps % naps_per_slice == 0 && idle.tick() > limit) {
      std::cerr << "hookproof: the subject hung while it was being loaded\n";
      end_command(exit_code::broken);
    }
  }
}

}  // namespace hookproof
