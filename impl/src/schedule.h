// Which groups of weights the device holds, as a call goes through a model.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "weight.h"

namespace hookchain::detail {

class Schedule {
 public:
  using Group = std::vector<std::weak_ptr<Weight>>;
  /// The group that is held throughout a call of the model.
  static constexpr std::size_t root = 0;

  /// With a stream it prefetches.
  Schedule(std::vector<Group> groups, at::Device device, std::optional<c10::Stream> stream);

  /// Holds the group while one of its members runs. If `more_follow`, it stays afterwards, until
  /// another is entered. Nothing stays, and nothing is prefetched, outside a call of the root.
  Lease enter(std::size_t group, bool more_follow);

 private:
  struct Held {
    std::optional<std::size_t> group;
    Lease lease;
  };
  Lease hold(std::size_t group, std::optional<c10::Stream> stream);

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
