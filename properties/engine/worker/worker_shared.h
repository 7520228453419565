// What a Worker and its child both see.
#pragma once

#include "properties/engine/worker/worker.h"

namespace hookproof {

/// This memory outlives a child that is lost.
struct Worker::Shared {
  Progress progress;
  /// The programs that this child has begun, and those that it has finished.
  std::atomic<std::size_t> begun = 0;
  std::atomic<std::size_t> finished = 0;
  /// Of the running program, for the silence that it is allowed.
  std::atomic<Family> family = Family::hooks;
  std::atomic<std::size_t> size = 0;
  /// One of Program::earlier is running.
  std::atomic<bool> in_earlier = false;
  /// Of the present stretch. The parent reads it only once the child has answered or gone.
  SearchStats passed;
};

/// It is sent as its bytes. Unless it is for a stretch, a program's text follows.
struct Worker::Request {
  Options options{};
  bool is_batch = false;
  std::size_t first = 0;
  std::size_t end = 0;
};

/// The failure of a program whose first operation never began, in a process that had run others.
Failure failure_before_start(const Step& ending);

}  // namespace hookproof
