#include "properties/command/interrupt.h"

#include <atomic>
#include <csignal>
#include <cstdint>
#include <ctime>
#include <initializer_list>

namespace hookproof {
namespace {

constexpr std::int64_t milliseconds_before_a_kill = 1000;

/// Zero until there has been a signal.
std::atomic<std::int64_t> first_signal_milliseconds = 0;

void note(int signal) {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  const std::int64_t now = 1 + time.tv_sec * 1000 + time.tv_nsec / 1'000'000;
  std::int64_t first = 0;
  if (first_signal_milliseconds.compare_exchange_strong(first, now)) return;
  if (now - first < milliseconds_before_a_kill) return;
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

}  // namespace

void catch_interrupts() {
  struct sigaction action{};
  action.sa_handler = note;
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

bool interrupted() { return first_signal_milliseconds != 0; }

}  // namespace hookproof
