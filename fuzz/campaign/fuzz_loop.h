// The loop that each of a campaign's jobs runs, in a process of its own.
#pragma once

#include "fuzz/folder/folder.h"
#include "properties/engine/worker/pool.h"

namespace hookproof {

/// Searches until `supervisor` says to stop. With `shrinks_pending`, it first shrinks the failures
/// that an earlier run left in pending/. Throws EnvironmentError.
void run_fuzz_loop(const Invocation& invocation, const Folder& folder, std::uint64_t seed,
                   bool shrinks_pending, const Supervisor& supervisor);

}  // namespace hookproof
