// Runs campaigns and exhaustive searches on the workers of a Dask cluster.
#pragma once

#include "fuzz/folder/job_pool.h"

namespace hookproof {

/// `seed` differs from run to run. `invocation` and `folder` must outlive the result.
std::unique_ptr<JobPool> start_cluster(const Invocation& invocation, const Folder& folder,
                                       std::uint64_t seed);

/// Runs the shards of an exhaustive search, and replays their findings on this machine.
SearchResult search_on_cluster(Invocation& invocation);

}  // namespace hookproof
