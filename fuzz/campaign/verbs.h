// The verbs `fuzz`, `report` and `minimise`.
#pragma once

#include "properties/command/sweep.h"

namespace hookproof {

/// Adds those verbs to the command, and lets `check` use a cluster. The catalogue must not move
/// afterwards.
void register_campaigns(Catalogue& catalogue);

// These return the exit status, and throw UsageError or EnvironmentError.

/// `take_report` gets the report once it has been printed.
int run_campaign(const Options& options, const CatalogueEntry& subject,
                 const TakeReport& take_report);
/// Runs a campaign on each of the subject's members, in turns.
int run_campaigns(const Options& options, const CatalogueEntry& subject,
                  const Catalogue& catalogue);
int minimise_campaign(const Options& options, const CatalogueEntry& subject);
int report_campaign(const Options& options);

}  // namespace hookproof
