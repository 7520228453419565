// Runs generated programs until the budget ends, and keeps one shrunk finding for each distinct
// failure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "properties/engine/coverage.h"
#include "properties/engine/finding.h"
#include "properties/engine/known.h"
#include "properties/engine/profile.h"
#include "properties/engine/worker.h"

namespace hookproof {

/// A registry that is broken throughout would otherwise bury its first findings.
inline constexpr std::size_t most_findings = 50;

struct SearchResult {
  std::size_t programs = 0;
  std::array<std::size_t, profile_names.size()> by_profile{};
  /// Programs that lost some operations, or their end, to a known bug.
  std::size_t cut_short = 0;
  std::size_t operations_lost = 0;
  Coverage coverage;
  std::vector<Finding> findings;
};

struct SearchPlan {
  std::uint64_t seed = 0;
  /// In the order of the enumeration. Empty for all that apply.
  std::vector<Profile> profiles{};
  /// Made with the same worker.
  const KnownList* known = nullptr;
};

/// `go_on` is asked before each program, and after each new finding.
SearchResult search(Worker& worker, const SearchPlan& plan,
                    const std::function<bool(const SearchResult&)>& go_on);

}  // namespace hookproof
