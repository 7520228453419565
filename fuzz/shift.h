// What one of a campaign's jobs does, in a process of its own.
#pragma once

#include <functional>

#include "fuzz/crew.h"

namespace hookproof {

/// Searches until `go_on`, which is told of the effort so far, gives false. Only the job with
/// `shrinks_pending` takes up the failures that an earlier run left. Throws EnvironmentError.
void work_shift(const Job& job, const Folder& folder, std::uint64_t seed, bool shrinks_pending,
                const std::function<bool(const Effort&)>& go_on);

}  // namespace hookproof
