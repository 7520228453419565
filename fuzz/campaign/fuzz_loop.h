// The loop that each of a campaign's jobs runs, in a process of its own.
#pragma once

#include "fuzz/folder/folder.h"
#include "properties/engine/worker/pool.h"

namespace hookproof {

struct FuzzJob {
  std::uint64_t seed = 0;
  /// Its number among the campaign's jobs.
  std::size_t index = 0;
  std::size_t jobs = 1;
  /// It first shrinks what earlier runs have left in pending/.
  bool shrinks_pending = false;
};

/// One job of a campaign. It runs programs until the supervisor says to stop, and shares its corpus
/// and its findings with the other jobs through the folder. Throws EnvironmentError.
void run_fuzz_loop(const Invocation& invocation, const Folder& folder, const FuzzJob& job,
                   const Supervisor& supervisor);

}  // namespace hookproof
