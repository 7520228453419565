// Slow work that makes a race between real streams certain.
//
// A missing wait shows only if the stream that should have been waited for is the later one, and
// two streams cannot both be. So the calls of a program take turns. In the first, the side streams
// are late before each block: a computation that does not wait for a copy reads too early, and a
// host that does not wait writes too early. In the next, the computing stream is late at each
// block, so a copy that does not wait for it overwrites memory that it still needs.
#pragma once

#include <c10/core/Device.h>

namespace hookproof {

/// The delays of one program.
class Delays {
 public:
  /// Allocates what the delays need, so that it does not later count as a program's memory.
  static void prepare(c10::Device device);

  void at_call(c10::Device device);
  /// Call this just before a block's forward, inside the hooks that fetch its weights.
  void at_forward(c10::Device device) const;

 private:
  bool are_side_streams_late_ = false;
};

}  // namespace hookproof
