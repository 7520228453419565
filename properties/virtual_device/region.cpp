#include "region.h"

#include <algorithm>
#include <span>

namespace hookproof::device {
namespace {

/// Returns whether `visit` returned true for the first byte of any element.
template <class Visit>
bool any_element(std::span<const Region::Axis> axes, std::size_t first, const Visit& visit) {
  if (axes.empty()) return visit(first);
  for (std::size_t i = 0; i < axes.front().size; ++i) {
    if (any_element(axes.subspan(1), first + i * axes.front().stride_bytes, visit)) return true;
  }
  return false;
}

template <class Visit>
bool any_byte(const Region& region, const Visit& visit) {
  const std::size_t run = region.axes.empty() ? region.end - region.begin : region.element_bytes;
  return any_element(region.axes, region.begin, [&](std::size_t first) {
    for (std::size_t byte = first; byte < first + run; ++byte) {
      if (visit(byte)) return true;
    }
    return false;
  });
}

}  // namespace

bool Region::overlaps(const Region& other) const {
  if (std::max(begin, other.begin) >= std::min(end, other.end)) return false;
  if (axes.empty() && other.axes.empty()) return true;
  std::vector<bool> is_own(end - begin);
  any_byte(*this, [&](std::size_t byte) {
    is_own[byte - begin] = true;
    return false;
  });
  return any_byte(
      other, [&](std::size_t byte) { return byte >= begin && byte < end && is_own[byte - begin]; });
}

bool Region::covers(const Region& other) const {
  return axes.empty() ? begin <= other.begin && other.end <= end : *this == other;
}

}  // namespace hookproof::device
