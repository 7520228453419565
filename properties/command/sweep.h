// Checks many architectures, each in a process of its own. docs/architectures.md is the manual.
//
// Each check leaves a result in a folder of the sweep's, which goes once the report is complete. So
// the same command goes on from there after any kind of interruption.
#pragma once

#include "properties/command/invocation.h"

namespace hookproof {

/// Checks the subject's members. Returns the exit status.
int run_sweep(const Options& options, const CatalogueEntry& subject, const Catalogue& catalogue,
              const std::function<void(const Report&)>& take_report);

/// Checks those architectures, and adds them to the invocation's report. Returns why that is no
/// pass even if nothing was found, or an empty text.
std::string sweep(Invocation& invocation, const CatalogueEntry& subject,
                  const std::vector<std::string>& names, const Catalogue& catalogue);

/// One check of one architecture.
struct Visit {
  std::string name;
  /// The file for its result.
  std::string file;
  Options options;
};

/// Makes the check in a fork, and writes its result even if that crashes, hangs or eats memory. It
/// calls `goes_on` again and again, and writes nothing once that returns false.
void visit(const Visit& wanted, Invocation& invocation, const CatalogueEntry& subject,
           const Catalogue& catalogue, const std::function<bool()>& goes_on);

}  // namespace hookproof
