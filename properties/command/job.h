// What the verbs share: a started subject, and the report that they fill in.
#pragma once

#include <memory>
#include <span>

#include "properties/command/command.h"
#include "properties/command/files.h"
#include "properties/command/options.h"
#include "properties/engine/known.h"
#include "properties/engine/search.h"
#include "properties/report/report.h"

namespace hookproof {

class Job {
 public:
  /// `files` are those that it will run, which may call for an accelerator.
  Job(const Options& chosen, const CatalogueEntry& subject,
      std::span<const ProgramFile> files = {});

  /// Chooses the report's profiles and seed, and catches interrupts. Throws UsageError for a
  /// profile that does not apply.
  void begin_search();
  /// Shows the known bugs and the findings, in groups, and then does as finish().
  int finish_search(SearchResult result, const std::function<FiledFinding(const Finding&)>& file);

  /// Writes the finding's program to the folder. The name depends only on the subject, the
  /// law and the program, so a repeated run makes no second file. A failure to write is shown on
  /// stderr and leaves `file` empty.
  [[nodiscard]] FiledFinding save(const Finding& finding, const std::string& folder) const;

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
  /// Spent in processes other than this one and its worker.
  double other_cpu_seconds = 0;

 private:
  Job(const Options& chosen, const CatalogueEntry& subject, const std::string& device,
      std::vector<KnownBug> bugs);
};

}  // namespace hookproof
