#include "schedule.h"

#include <utility>

namespace hookchain::detail {

Schedule::Schedule(std::vector<Group> groups, at::Device device, std::optional<c10::Stream> stream)
    : groups_(std::move(groups)), device_(device), stream_(stream), next_(groups_.size()) {}

Lease Schedule::hold(std::size_t group, std::optional<c10::Stream> stream) {
  Lease lease;
  for (const auto& member : groups_[group]) {
    const auto share = member.lock();
    if (!share) continue;
    for (const Share::Member& each : share->members()) each.weight->hold(lease, device_, stream);
  }
  return lease;
}

Lease Schedule::enter(std::size_t group, bool more_follow) {
  // Release the groups that turned out not to be needed before loading another.
  if (lingering_.group != group) lingering_ = {};
  if (ahead_.group != group && ahead_.group != next_[group]) ahead_ = {};
  Lease lease = hold(group, std::nullopt);
  lingering_ = {};
  if (ahead_.group == group) ahead_ = {};

  if (group == root) {
    if (root_calls_++ == 0) latest_ = root;
    lease.add([this] {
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
  if (more_follow) lease.add([this, group] { lingering_ = {group, hold(group, std::nullopt)}; });
  return lease;
}

}  // namespace hookchain::detail
