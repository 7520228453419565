// What a GoogleTest case shows when its search goes wrong.
#pragma once

#include <cstdint>
#include <string>

#include "properties/engine/search/search.h"

namespace hookproof {

/// Saves each finding under hookproof-findings/tests/ in the checkout. Returns the seed and each
/// finding's report, with a replay line that runs from the repository's root. `subject` is the name
/// that the command has for what was searched. Call it only in the message of a failed assertion.
std::string keep_and_report(const SearchResult& result, const std::string& subject,
                            std::uint64_t seed, const std::string& device = "cpu");

}  // namespace hookproof
