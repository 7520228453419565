// The quick pass over a subject's networks. Most faults show in a call with one or two toggles on,
// and such a program costs less than a full row. So these programs come before all others.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "properties/engine/generate/plan.h"

namespace hookproof {

/// Returns a row for each toggle of each network, and then one for each ordered pair. Whenever a
/// toggle comes up again, on any network, it has its next choice of options.
std::vector<NetworkPlan::Row> quick_rows(std::span<const NetworkInfo* const> networks,
                                         const Rules& rules, std::uint64_t seed);

}  // namespace hookproof
