// The bytes of one allocation that a tensor covers. This file does not depend on LibTorch.
#pragma once

#include <cstddef>
#include <vector>

namespace hookproof::device {

struct Region {
  struct Axis {
    std::size_t size = 0;
    std::size_t stride_bytes = 0;
    bool operator==(const Axis&) const = default;
  };

  /// The first byte, and the one after the last.
  std::size_t begin = 0;
  std::size_t end = 0;
  /// These are set only if there are gaps between those two, as in one column of a matrix.
  std::vector<Axis> axes{};
  std::size_t element_bytes = 0;

  bool operator==(const Region&) const = default;
  [[nodiscard]] bool overlaps(const Region& other) const;
  /// May wrongly return false for a region with gaps.
  [[nodiscard]] bool covers(const Region& other) const;
};

}  // namespace hookproof::device
