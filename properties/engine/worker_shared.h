// The memory that a Worker and its child share. It outlives a child that is lost.
#pragma once

#include "properties/engine/worker.h"

namespace hookproof {

struct Worker::Shared {
  Progress progress;
  /// Rises as each program begins.
  std::atomic<std::size_t> programs = 0;
  /// The silence that the running program is allowed.
  std::atomic<Duration::rep> patience = 0;
  std::atomic<Duration::rep> allowance = 0;
  /// Of the present stretch. The parent reads it only once the child has answered or gone.
  Tally passed;
};

}  // namespace hookproof
