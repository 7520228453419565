// The loop that each of a campaign's jobs runs, in a process of its own.
#pragma once

#include <functional>

#include "fuzz/folder/job_pool.h"

namespace hookproof {

/// What the supervisor wants of a job.
enum class Order : std::uint8_t {
  go_on,
  /// Finish running and shrinking the current program, within the GracePeriod.
  finish,
  stop_now
};
/// A job calls this to report its statistics so far, and to learn whether to go on.
using Supervisor = std::function<Order(const JobStats&)>;

/// Searches until `supervisor` says to stop. With `shrinks_pending`, it first shrinks the failures
/// that an earlier run left in pending/. Throws EnvironmentError.
void run_fuzz_loop(const Invocation& invocation, const Folder& folder, std::uint64_t seed,
                   bool shrinks_pending, const Supervisor& supervisor);

/// Starts jobs on this machine that each run that loop. `seed` differs from run to run.
/// `invocation` and `folder` must outlive the result.
std::unique_ptr<JobPool> start_jobs(const Invocation& invocation, const Folder& folder,
                                    std::uint64_t seed);

}  // namespace hookproof
