// How a Worker waits for its child, and when it stops waiting.
#include <poll.h>

#include <algorithm>

#include "properties/engine/worker_shared.h"

namespace hookproof {
namespace {

constexpr Worker::Duration brief_patience = std::chrono::seconds(3);
/// A hasty wait allows this many times less silence and memory than a brief one.
constexpr std::size_t haste = 25;
/// Times a brief wait. A line of the later families has no events, and may be a whole run of a
/// network or of a compiler.
constexpr std::array<int, family_names.size()> slowness{1, 8, 4, 40};
/// A program is allowed a millisecond more for this many of its operations times its modules.
constexpr std::size_t size_per_millisecond = 50;
constexpr double seconds_before_giving_up = 1;

}  // namespace

bool Worker::has_news() const {
  pollfd reply{socket_, POLLIN, 0};
  // A process that the subject has forked keeps the socket open after the child has ended.
  return poll(&reply, 1, Silence::slice.count()) > 0 || has_ended(child_);
}

void Worker::stop_if_due(const Stopwatch& waited, bool has_moved) {
  if (waited.seconds() < seconds_before_giving_up) return;
  if (urgency() < (has_moved ? Urgency::soon : Urgency::now)) return;
  reap();
  throw Stopped();
}

std::optional<std::string> Worker::await_start() {
  const Stopwatch waited;
  for (Silence silence(child_, false); !has_news();) {
    stop_if_due(waited, false);
    if (silence.tick() > start_up_limit(patience_)) return "hung";
  }
  return std::nullopt;
}

Worker::Duration Worker::silence_allowed(Wait wait) const {
  const Duration brief = std::min(patience_, brief_patience) *
                         slowness[static_cast<std::size_t>(shared_->family.load())];
  const Duration for_size(shared_->size / size_per_millisecond);
  // Building the modules may have to load parts of the library.
  if (shared_->progress.steps == 0) return std::max(brief, start_up_limit(patience_)) + for_size;
  if (wait == Wait::hasty) return brief / static_cast<int>(haste) + for_size;
  return (wait == Wait::full ? std::max(patience_, brief) : brief) + for_size;
}

std::optional<std::string> Worker::await_reply(Wait wait) {
  const std::size_t megabytes_allowed = most_megabytes / (wait == Wait::hasty ? haste : 1);
  const Stopwatch waited;
  Silence silence(child_, true);
  std::size_t pulse = shared_->progress.pulse;
  std::optional<std::size_t> program;
  std::size_t megabytes_before = 0;
  std::size_t megabytes_at_most = 0;
  while (!has_news()) {
    const std::size_t resident = megabytes();
    const bool is_next = std::exchange(program, shared_->begun.load()) != shared_->begun;
    if (is_next) megabytes_before = megabytes_at_most = resident;
    // While its memory grows it is not silent, or a slow machine would take that for a hang.
    const bool grows = resident > megabytes_at_most;
    if (grows) megabytes_at_most = resident;
    if (megabytes_at_most > megabytes_before + megabytes_allowed) {
      return "took more than " + std::to_string(most_megabytes) + " MB of memory";
    }
    const std::size_t before = std::exchange(pulse, shared_->progress.pulse);
    stop_if_due(waited, pulse != before);
    if (pulse != before || grows || is_next) {
      silence = Silence(child_, true);
    } else if (silence.tick() > silence_allowed(wait)) {
      return "hung";
    }
  }
  return std::nullopt;
}

}  // namespace hookproof
