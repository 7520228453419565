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

// A campaign on many architectures shares the rest.

/// Makes the report of an invocation that has loaded `subject.member(subject.name, ...)` a sweep's.
void begin_sweep(Invocation& invocation);
/// Returns why the sweep in the report is no pass even if nothing was found, or an empty text.
std::string what_a_sweep_lacks(Invocation& invocation);
/// Returns a text that differs whenever something that a result depends on has changed.
std::string sweep_key(const Invocation& invocation, const CatalogueEntry& subject);
std::size_t jobs_for_a_sweep(const Invocation& invocation);
/// Returns a name for a file or folder that no other architecture has.
std::string stem_for(std::string name);
/// Returns the sweep's options for one job on one architecture, which prints only JSON.
Options options_for_member(const Invocation& invocation, const std::string& name);
/// Returns the result that visit() has written, with the findings' files in `texts`. A file that
/// cannot be read, as after a power cut, is deleted so that it is made again.
std::optional<Report> read_visit(const std::string& file, std::vector<std::string>& texts);
/// A result has only the name of a finding's known cause, since it may come from another machine.
void restore_cause(FiledFinding& filed, const Upstream& upstream);

using TakeReport = std::function<void(const Report&)>;

/// One search of one architecture.
struct Visit {
  std::string name;
  /// The file for its result.
  std::string file;
  Options options;
  /// Takes the place of a check, if it is set. Returns the exit status.
  std::function<int(const Options&, const CatalogueEntry&, const TakeReport&)> search{};
};

/// Makes the check in a fork, and writes its result even if that crashes, hangs or eats memory. It
/// calls `goes_on` again and again, and writes nothing once that returns false.
void visit(const Visit& wanted, Invocation& invocation, const CatalogueEntry& subject,
           const Catalogue& catalogue, const std::function<bool()>& goes_on);

}  // namespace hookproof
