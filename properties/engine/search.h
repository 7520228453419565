// Runs generated programs until the budget ends, and keeps one shrunk finding for each distinct
// failure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "properties/engine/coverage.h"
#include "properties/engine/finding.h"
#include "properties/engine/worker.h"

namespace hookproof {

/// A registry that is broken throughout would otherwise bury its first findings.
inline constexpr std::size_t most_findings = 20;

struct SearchResult {
  std::size_t programs = 0;
  Coverage coverage;
  /// In the end by law, shortest first, with the flaky ones last.
  std::vector<Finding> findings;
};

/// `go_on` is asked before each program, and after each new finding.
SearchResult search(Worker& worker, std::uint64_t seed,
                    const std::function<bool(const SearchResult&)>& go_on);

}  // namespace hookproof
