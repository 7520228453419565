// What the verbs share: a started subject, and the report that they fill in.
#pragma once

#include <memory>
#include <span>

#include "properties/command/budget.h"
#include "properties/command/command.h"
#include "properties/command/files.h"
#include "properties/command/options.h"
#include "properties/command/status_line.h"
#include "properties/engine/search/known.h"
#include "properties/engine/search/search.h"
#include "properties/engine/search/suspects.h"
#include "properties/engine/worker/workers.h"
#include "properties/report/report.h"

namespace hookproof {

/// Returns the name that the user runs hookproof by, for use in printed commands.
std::string command_name();

/// Prints the report of a command that was interrupted before it had run anything.
void report_interrupted_start(const Options& options, const std::string& subject);

class Invocation {
 public:
  /// Loads the subject, chooses the devices and a search's profiles, and replays the known bugs.
  /// `files` are the programs to be run. Throws UsageError, EnvironmentError and Stopped.
  Invocation(const Options& chosen, const CatalogueEntry& subject,
             std::span<const ProgramFile> files = {});

  /// Whether the offloading profiles run on another device than the rest.
  [[nodiscard]] bool has_second_worker() const { return !second_device.empty(); }
  [[nodiscard]] const std::string& device_of(Family family) const;
  Worker& worker_for(const ProgramFile& file);
  /// Returns new workers with the same devices and triggers, for use in a fork of this process.
  [[nodiscard]] std::unique_ptr<Workers> make_workers() const;

  /// How long a step may show no progress.
  [[nodiscard]] Worker::Duration timeout() const;
  /// What a search must have run on those profiles.
  [[nodiscard]] RequiredCoverage required(std::span<const Profile> profiles) const;
  /// Saves a finding. It also gets the first finding of its group, or null for that one.
  using Filer = std::function<FiledFinding(const Finding&, const FiledFinding* first)>;
  /// Shows the known bugs and the grouped findings, then calls finish().
  int finish_search(SearchResult result, const Filer& file, std::string problem = "");

  /// Runs a file and returns its failure, marked if it is a known bug, or nothing if it passes.
  /// With `insistently`, it uses recur() to start a fresh process and retry. Throws Stopped.
  std::optional<FiledFinding> replay(const ProgramFile& file, bool insistently);

  /// Writes the finding's program to the folder. The name depends only on the subject, the law and
  /// the program, so a repeated run makes no second file. A write error is printed on stderr and
  /// leaves FiledFinding::file empty. `note` is a further comment for the file.
  [[nodiscard]] FiledFinding save(const Finding& finding, const std::string& folder,
                                  const std::string& note = {}) const;

  /// Says on stderr that a search has met this failure, unless it has said so of a similar one.
  void announce(const Finding& met);
  /// Fills in the finding's suspects. The workers' output is hidden from then on.
  void locate(FiledFinding& filed);
  /// Returns a plain script that has been run, and has shown the file's failure. It is in
  /// export.cpp. Throws UsageError with the reason why there is none.
  std::string script_for(const ProgramFile& file);
  /// Adds the finding to the report, and prints it unless the output is JSON or it is a detail.
  void show(FiledFinding filed);

  /// Prints the summary or the JSON, writes the JUnit file, and returns the exit status. `problem`,
  /// if not empty, is the message that says why a run with no finding is still not a pass.
  int finish(std::string problem = "");

  const Options& options;
  Report report;
  std::unique_ptr<Library> library;
  /// The device for the offloading profiles, or empty if they use the main device.
  std::string second_device;
  std::unique_ptr<Workers> workers;
  KnownList known;
  Upstream upstream;
  StatusLine status;
  /// These two are set with `--against`.
  std::unique_ptr<Comparison> comparison;
  std::vector<std::string> earlier_folders;
  /// If set, says whether the time is up, so that the workers should abandon their programs.
  std::function<bool()> is_overdue;
  /// If set, may add to the report once a search's own findings are in it. Returns a problem.
  std::function<std::string()> before_report;
  double start_up_seconds = 0;
  /// The CPU time of a campaign's jobs or a cluster's tasks.
  double other_cpu_seconds = 0;
  /// A cluster's worker has reported a new finding, so the run fails even if that is known here.
  bool has_failed_on_cluster = false;
  /// The run's problem lies in the environment or in hookproof, and not in its budget.
  bool is_broken = false;

 private:
  // invocation_devices.cpp
  /// Returns false if nothing asked for a device, so that it is the CPU only by default.
  bool choose_device(std::span<const ProgramFile> files);
  /// Has the subject measure the networks of those programs, and with `draws` those that the
  /// command may draw. For a subject's only network it first chooses the device, unless there is
  /// one.
  void examine_networks(const std::vector<const Program*>& programs, bool draws, bool has_device);
  /// Returns the device on which the offloading profiles are to run, if not on the main one.
  [[nodiscard]] std::string wanted_second_device() const;
  void choose_profiles();
  void start_second_worker();
  /// Has the library import what these programs and the profiles need.
  void prepare(const std::vector<const Program*>& programs);

  void show_known(std::vector<Finding>& findings);
  /// Runs the library's own code in this process, and ends the command if that is interrupted or
  /// idle for `limit`, which is by default that of a worker's start. `work` must not fork a worker.
  void watched(const std::string& activity, const std::function<void()>& work,
               std::optional<Worker::Duration> limit = {});
  void show_group(const std::vector<Finding>& group, const Filer& file);

  void add_script(FiledFinding& filed);

  const CatalogueEntry& subject_;
  std::optional<SuspectSearch> suspects_;
  double seconds_for_scripts_ = 0;
  Words announced_;
};

}  // namespace hookproof
