// `check --against`: starts the earlier version, and adds the comparison to the report.
#pragma once

#include <memory>

#include "properties/command/invocation.h"

namespace hookproof {

inline constexpr std::string_view earlier_version_failed =
    "the earlier version could not start, for the reason above";

/// Returns null unless the options name an earlier version. It starts while this one is loading.
/// Throws UsageError if the subject cannot have another version.
std::unique_ptr<EarlierVersion> start_earlier_version(const Options& options,
                                                      const CatalogueEntry& subject,
                                                      std::size_t jobs);

/// Waits for the earlier version, and makes the invocation compare with it. Returns the known bugs'
/// witnesses that are newly broken.
std::vector<Finding> begin_comparison(Invocation& invocation, EarlierVersion& earlier,
                                      const CatalogueEntry& subject);

/// Puts what was fixed, and what fails in both versions, into the report.
void report_comparison(Invocation& invocation, const CatalogueEntry& subject);

}  // namespace hookproof
