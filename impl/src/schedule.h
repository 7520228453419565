// Decides which groups of weights are on the device as a call goes through a model.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "weight.h"

namespace hookchain::detail {

/// Thread-safe. Calls from several threads make it predict badly, which costs only time and memory.
class Schedule {
 public:
  using Group = std::vector<std::weak_ptr<const Weights>>;
  /// The group that is held throughout a call of the model.
  static constexpr std::size_t root = 0;

  /// If `stream` is set, the next group is prefetched on it.
  Schedule(std::vector<Group> groups, at::Device device, std::optional<c10::Stream> stream);

  /// Keeps the group on the device until the lease ends or, if `more_follow`, until another group
  /// is entered. Outside a call of the root, no group outlasts its lease and none is prefetched.
  Lease enter(std::size_t group, bool more_follow);

 private:
  struct Held {
    std::optional<std::size_t> group;
    Lease lease;
  };
  Lease hold(std::size_t group, std::optional<c10::Stream> stream);

  std::mutex mutex_;
  std::vector<Group> groups_;
  at::Device device_;
  std::optional<c10::Stream> stream_;
  /// For each group, the one that was entered after it last time.
  std::vector<std::optional<std::size_t>> next_;
  std::size_t latest_ = root;
  std::size_t root_calls_ = 0;
  Held lingering_;
  Held ahead_;
};

}  // namespace hookchain::detail
