// Runs two pieces of work in two threads, of which only one runs at a time. So a race repeats.
#pragma once

#include <c10/core/Device.h>

#include <cstddef>
#include <functional>

namespace hookproof {

struct Overlapped {
  std::function<void()> work;
  /// The thread gives way as it is about to begin this many of LibTorch's operators.
  std::size_t operators = 1;
};

/// Runs `first` until it gives way, then `second` until it does, and then each to its end. A thread
/// that waits for the other's lock gives way too. Each draws the random numbers that it would draw
/// alone, on the host and on `device`, and has the caller's gradient and inference modes. Rethrows
/// what either has thrown.
void overlap(const Overlapped& first, const Overlapped& second, c10::Device device);

}  // namespace hookproof
