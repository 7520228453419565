// The verbs `fuzz`, `report` and `minimise`.
#pragma once

#include "properties/command/command.h"

namespace hookproof {

/// Adds those verbs to the command, and lets `check --exhaustive` use a cluster.
void register_campaigns(Catalogue& catalogue);

/// These return the exit status, and throw UsageError or EnvironmentError.
int run_campaign(const Options& options, const CatalogueEntry& subject);
int minimise_campaign(const Options& options, const CatalogueEntry& subject);

}  // namespace hookproof
