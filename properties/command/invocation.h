// What the verbs share: a started subject, and the report that they fill in.
#pragma once

#include <memory>
#include <span>

#include "properties/command/budget.h"
#include "properties/command/command.h"
#include "properties/command/files.h"
#include "properties/command/options.h"
#include "properties/engine/search/known.h"
#include "properties/engine/search/search.h"
#include "properties/engine/worker/workers.h"
#include "properties/report/report.h"

namespace hookproof {

/// How the user starts hookproof, for commands that are printed.
std::string command_name();

/// Prints the report of a command that was interrupted before it had run anything.
void report_interrupted_start(const Options& options, const std::string& subject);

class Invocation {
 public:
  /// Loads the subject, chooses the devices and a search's profiles, and replays the known bugs.
  /// `files` are those that it will run. Throws UsageError, EnvironmentError and Stopped.
  Invocation(const Options& chosen, const CatalogueEntry& subject,
             std::span<const ProgramFile> files = {});

  /// Whether the offloading profiles run on another device than the rest.
  [[nodiscard]] bool has_second_worker() const { return !second_device.empty(); }
  Worker& worker_for(const ProgramFile& file);
  /// With the same devices and triggers, for a fork of this process.
  [[nodiscard]] std::unique_ptr<Workers> make_workers() const;

  /// What a search must have run on those profiles.
  [[nodiscard]] RequiredCoverage required(std::span<const Profile> profiles) const;
  /// Shows the known bugs and the findings, in groups, and then does as finish().
  int finish_search(SearchResult result, const std::function<FiledFinding(const Finding&)>& file,
                    std::string problem = "");

  /// Runs a file, and says whether its failure is a known bug. Empty if it passes. With
  /// `insistently` it runs in a fresh process, and then as often as recur() does. Throws Stopped.
  std::optional<FiledFinding> replay(const ProgramFile& file, bool insistently);

  /// Writes the finding's program to the folder. The name depends only on the subject, the
  /// law and the program, so a repeated run makes no second file. A failure to write is shown on
  /// stderr and leaves `file` empty.
  [[nodiscard]] FiledFinding save(const Finding& finding, const std::string& folder) const;

  /// Adds it to the report, and prints it unless the output is JSON.
  void show(FiledFinding filed);

  /// Prints the summary or the JSON, writes the JUnit file, and gives the exit status. `problem` is
  /// why a run with no finding is still not a pass, as it is to be shown.
  int finish(std::string problem = "");

  const Options& options;
  Report report;
  std::unique_ptr<Library> library;
  /// Empty if there is none.
  std::string second_device;
  std::unique_ptr<Workers> workers;
  KnownList known;
  /// Whether the workers should give up what they run, though nobody has interrupted the command.
  std::function<bool()> is_overdue;
  /// Spent in processes other than this one and its workers.
  double other_cpu_seconds = 0;
  /// A cluster's worker has reported a new finding, so the run fails even if that is known here.
  bool has_failed_on_cluster = false;

 private:
  // job_devices.cpp
  void choose_device(std::span<const ProgramFile> files);
  void choose_profiles();
  void start_second_worker();
  /// Has the library import what these programs and the profiles need.
  void prepare(const std::vector<const Program*>& programs);
  [[nodiscard]] const std::string& device_of(Family family) const;

  void show_known(std::vector<Finding>& findings);
  [[nodiscard]] Worker::Duration timeout() const;
  /// Runs the library's own code in this process, under a Watchdog.
  void watched(const std::function<void()>& work) const;
};

}  // namespace hookproof
