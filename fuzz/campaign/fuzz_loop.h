// What one of a campaign's jobs does, in a process of its own.
#pragma once

#include <functional>

#include "fuzz/folder/job_pool.h"

namespace hookproof {

/// What the supervisor wants of a job.
enum class Order : std::uint8_t {
  go_on,
  /// Finish the program in hand and its shrinking, within the GracePeriod.
  finish,
  stop_now
};
/// It is told of the effort so far.
using Supervisor = std::function<Order(const JobStats&)>;

/// Searches until it is told not to. Only the job with `shrinks_pending` takes up the failures that
/// an earlier run left. Throws EnvironmentError.
void run_fuzz_loop(const Invocation& invocation, const Folder& folder, std::uint64_t seed,
                   bool shrinks_pending, const Supervisor& supervisor);

/// Starts jobs on this machine that each run that loop. `seed` differs from run to run.
/// `invocation` and `folder` must outlive the result.
std::unique_ptr<JobPool> start_jobs(const Invocation& invocation, const Folder& folder,
                                    std::uint64_t seed);

}  // namespace hookproof
