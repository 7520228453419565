// Runs campaigns and exhaustive searches on the workers of a Dask cluster.
#pragma once

#include "fuzz/folder/members.h"
#include "properties/engine/worker/pool.h"

namespace hookproof {

/// A campaign's only job, if it has a scheduler. It has the cluster run rounds until the budget is
/// used, and saves their files in the folder. Throws EnvironmentError.
void run_rounds(const Invocation& invocation, const Folder& folder, std::uint64_t seed,
                const Supervisor& supervisor);

/// Has the cluster give those architectures their turns, in batches that each take the folders of
/// their members along. Throws EnvironmentError.
void run_turns_on_cluster(Invocation& invocation, const Folder& folder,
                          const std::vector<Member>& members);

/// Runs the shards of an exhaustive search, and replays their findings on this machine.
SearchResult search_on_cluster(Invocation& invocation);

/// Has the cluster sweep the architectures in batches. It is a ClusterSweep.
void sweep_on_cluster(const Invocation& invocation, const std::vector<std::string>& names,
                      const std::string& folder, const std::function<void()>& tick);

}  // namespace hookproof
