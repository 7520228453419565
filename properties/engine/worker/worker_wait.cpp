// How a Worker waits for its child, and when it stops waiting.
#include <poll.h>

#include <algorithm>
#include <cmath>

#include "properties/engine/worker/worker.h"

namespace hookproof {
namespace {

constexpr Worker::Duration brief_timeout = std::chrono::seconds(3);
/// Wait::hasty allows this many times less time and memory than Wait::brief.
constexpr std::size_t timeout_divisor = 25;
/// A program's size is its operations times its modules. This much size adds 1 ms to its timeout.
constexpr std::size_t size_per_millisecond = 50;
/// Even the shorter waits leave a network the time for this many builds and calls.
constexpr double calls_in_a_short_wait = 4;
constexpr double seconds_before_giving_up = 1;

}  // namespace

bool Worker::has_news() const {
  pollfd reply{socket_, POLLIN, 0};
  // A process that the subject has forked keeps the socket open after the child has ended.
  return poll(&reply, 1, IdleTimer::slice.count()) > 0 || has_ended(child_);
}

void Worker::stop_if_due(const Stopwatch& waited, bool has_moved) {
  if (waited.seconds() < seconds_before_giving_up) return;
  if (urgency() < (has_moved ? Urgency::soon : Urgency::now)) return;
  reap();
  throw Stopped();
}

std::optional<std::string> Worker::await_start() {
  const Stopwatch waited;
  for (IdleTimer idle(child_, false); !has_news();) {
    stop_if_due(waited, false);
    if (idle.tick() > start_up_limit(timeout_)) return "hung";
  }
  return std::nullopt;
}

Worker::Duration Worker::idle_time_allowed(Wait wait) const {
  const Duration brief =
      std::min(timeout_, brief_timeout) * info_of(shared_->family).step_timeout_factor;
  Duration for_size(shared_->size / size_per_millisecond);
  if (wait != Wait::full && shared_->family == Family::network) {
    const double slowest = rules_.most_of(&NetworkInfo::seconds);
    for_size += Duration(std::lround(1000 * calls_in_a_short_wait * slowest));
  }
  // Building the modules may have to load parts of the library.
  if (shared_->progress.steps == 0) return std::max(brief, start_up_limit(timeout_)) + for_size;
  if (wait == Wait::hasty) return brief / static_cast<int>(timeout_divisor) + for_size;
  return (wait == Wait::full ? std::max(timeout_, brief) : brief) + for_size;
}

std::optional<std::string> Worker::await_reply(Wait wait) {
  const std::size_t megabytes_allowed =
      max_megabytes_ / (wait == Wait::hasty ? timeout_divisor : 1);
  const Stopwatch waited;
  IdleTimer idle(child_, true);
  std::size_t heartbeat = shared_->progress.heartbeat;
  std::optional<std::size_t> program;
  std::size_t megabytes_before = 0;
  std::size_t megabytes_at_most = 0;
  while (!has_news()) {
    const std::size_t resident = megabytes();
    const bool is_next = std::exchange(program, shared_->begun.load()) != shared_->begun;
    if (is_next) megabytes_before = megabytes_at_most = resident;
    // A child whose memory grows is not idle. On a slow machine, growth would look like a hang.
    const bool grows = resident > megabytes_at_most;
    if (grows) megabytes_at_most = resident;
    if (megabytes_at_most > megabytes_before + megabytes_allowed) {
      return "took more than " + std::to_string(max_megabytes_) + " MB of memory";
    }
    const std::size_t before = std::exchange(heartbeat, shared_->progress.heartbeat);
    stop_if_due(waited, heartbeat != before);
    if (heartbeat != before || grows || is_next) {
      idle = IdleTimer(child_, true);
    } else if (idle.tick() > idle_time_allowed(wait)) {
      return "hung";
    }
  }
  return std::nullopt;
}

}  // namespace hookproof
