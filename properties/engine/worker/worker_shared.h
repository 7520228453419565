// What a Worker and its child both see.
#pragma once

#include "properties/engine/worker/worker.h"

namespace hookproof {

/// The parent can still read this memory after the child has crashed.
struct Worker::Shared {
  Progress progress;
  /// The programs that this child has begun, and those that it has finished.
  std::atomic<std::size_t> begun = 0;
  std::atomic<std::size_t> finished = 0;
  /// The running program's family and size, which decide its timeout.
  std::atomic<Family> family = Family::hooks;
  std::atomic<std::size_t> size = 0;
  /// One of Program::earlier is running.
  std::atomic<bool> in_earlier = false;
  /// The current batch's counts. The parent reads them only after the child has answered or ended.
  SearchStats passed;
};

/// A request is sent as its raw bytes. Unless it is for a batch, a program's text follows.
struct Worker::Request {
  Options options{};
  bool is_batch = false;
  std::size_t first = 0;
  std::size_t end = 0;
};

/// Returns the failure of a program that was lost before its first operation, in a reused process.
Failure failure_before_start(const Step& ending);

}  // namespace hookproof
