// What the verbs share: a started subject, and the report that they fill in.
#pragma once

#include <memory>
#include <span>

#include "properties/command/command.h"
#include "properties/command/files.h"
#include "properties/command/options.h"
#include "properties/engine/known.h"
#include "properties/engine/worker.h"
#include "properties/report/report.h"

namespace hookproof {

class Job {
 public:
  /// `files` are those that it will run, which may call for an accelerator.
  Job(const Options& chosen, const CatalogueEntry& subject,
      std::span<const ProgramFile> files = {});

  /// Fills in the report's. Throws UsageError for one that does not apply.
  void choose_profiles();

  /// Writes the finding's program to the output folder. The name depends only on the subject, the
  /// law and the program, so a repeated run makes no second file. A failure to write is shown on
  /// stderr and leaves `file` empty.
  [[nodiscard]] FiledFinding save(const Finding& finding) const;

  /// Adds it to the report, and prints it unless the output is JSON.
  void show(FiledFinding filed);

  /// Prints the summary or the JSON, writes the JUnit file, and gives the exit status. `problem` is
  /// why a run with no finding is still not a pass.
  int finish(const std::string& problem = "");

  const Options& options;
  const std::unique_ptr<Library> library;
  Worker worker;
  const KnownList known;
  Report report;

 private:
  Job(const Options& chosen, const CatalogueEntry& subject, const std::string& device,
      std::vector<KnownBug> bugs);
};

}  // namespace hookproof
