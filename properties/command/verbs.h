// The command's own verbs. Each returns the exit status, and throws UsageError or EnvironmentError.
// Each checks its input before it loads the subject, which can take seconds.
#pragma once

#include "properties/command/command.h"

namespace hookproof {

int check_subject(const Options& options, const CatalogueEntry& subject,
                  const Catalogue& catalogue);
/// Checks a subject that is no sweep. `take_report` gets the report once it has been printed.
int run_check(const Options& options, const CatalogueEntry& subject, const Catalogue& catalogue,
              const std::function<void(const Report&)>& take_report);
/// `check --against` starts this in another process. It is not for users.
int serve_earlier(const Options& options, const CatalogueEntry& subject);
int replay_files(const Options& options, const CatalogueEntry& subject);
int shrink_file(const Options& options, const CatalogueEntry& subject);
int export_file(const Options& options, const CatalogueEntry& subject);
int promote_finding(const Options& options);

}  // namespace hookproof
