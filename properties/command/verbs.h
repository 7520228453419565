// Each gives the exit status, and throws UsageError or EnvironmentError. Input is checked before
// the subject is loaded, which can take seconds.
#pragma once

#include "properties/command/command.h"
#include "properties/command/options.h"

namespace hookproof {

int check_subject(const Options& options, const CatalogueEntry& subject);
int replay_files(const Options& options, const CatalogueEntry& subject);
int shrink_file(const Options& options, const CatalogueEntry& subject);
int export_file(const Options& options, const CatalogueEntry& subject);

}  // namespace hookproof
