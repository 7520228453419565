#include "schedule.h"

#include <utility>

namespace hookchain::detail {

Schedule::Schedule(std::vector<Group> groups, at::Device device, std::optional<c10::Stream> stream)
    : groups_(std::move(groups)), device_(device), stream_(stream), next_(groups_.size()) {}

Lease Schedule::hold(std::size_t group, std::optional<c10::Stream> stream) {
  Lease lease;
  for (const auto& member : groups_[group]) {
    const auto weights = member.lock();
    if (!weights) continue;
    for (const auto& weight : *weights) weight->hold(lease, device_, stream);
  }
  return lease;
}

Lease Schedule::enter(std::size_t group, bool more_follow) {
  Lease lease;  // It takes the lock as it ends, so it must outlive this hold on the lock.
  const std::lock_guard lock(mutex_);
  // Release the groups that turned out not to be needed before loading another.
  if (lingering_.group != group) lingering_ = {};
  if (ahead_.group != group && ahead_.group != next_[group]) ahead_ = {};
  lease = hold(group, std::nullopt);
  lingering_ = {};
  if (ahead_.group == group) ahead_ = {};

  if (group == root) {
    if (root_calls_++ == 0) latest_ = root;
    lease.add([this] {
      const std::lock_guard ending(mutex_);
      if (--root_calls_ > 0) return;
      lingering_ = {};
      ahead_ = {};
    });
  }
  if (root_calls_ == 0) return lease;
  if (latest_ != group) next_[latest_] = group;
  latest_ = group;
  if (const auto next = next_[group]; stream_ && next && ahead_.group != next) {
    ahead_ = {next, hold(*next, stream_)};
  }
  if (!more_follow) return lease;
  lease.add([this, group] {
    const std::lock_guard ending(mutex_);
    if (root_calls_ > 0) lingering_ = {group, hold(group, std::nullopt)};
  });
  return lease;
}

}  // namespace hookchain::detail
