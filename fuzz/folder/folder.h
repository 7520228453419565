// A campaign's folder. Each file appears whole or not at all, and is named by its content, so any
// number of processes can add to it and be killed at any moment.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "fuzz/folder/record.h"
#include "properties/command/invocation.h"

namespace hookproof {

struct Folder {
  explicit Folder(std::string path) : top(std::move(path)) {}

  std::string top;
  std::string record = std::filesystem::path(top) / "campaign.json";
  /// Programs that produced a new signal.
  std::string corpus = std::filesystem::path(top) / "corpus";
  /// Programs that failed and have not been shrunk yet.
  std::string pending = std::filesystem::path(top) / "pending";
  std::string findings = std::filesystem::path(top) / "findings";

  /// Returns nothing if there is no record. Throws UsageError if the record cannot be read.
  [[nodiscard]] std::optional<Record> read_record() const;
  /// Throws UsageError if there is no record.
  [[nodiscard]] Record existing_record() const;
  /// Creates the folders, and locks the campaign until this process and its forks have exited.
  /// Throws UsageError if another command holds the lock.
  void claim() const;
  /// Does only the locking. The folder must exist.
  void lock() const;
};

/// Completes the options from the campaign's record, if `options.out` has one. Throws UsageError if
/// that folder cannot be used for this campaign.
Options campaign_options(Options options, const std::string& default_subject);

/// Returns the program's file name in a campaign, which is derived from its text.
std::string name_for(const Program& program);
/// Saves the program unless its file exists, and returns the path. Throws EnvironmentError.
std::string keep_program(const std::string& folder, const Program& program,
                         const std::string& comment = "");

/// Saves a finding and returns the path. An error quotes the program, so that it is not lost.
std::string keep_finding(const Invocation& invocation, const Folder& folder, const Finding& finding,
                         const std::string& note = {});
EnvironmentError not_kept(const std::string& cause, const Program& failing);

/// Reads each program file of a folder once, and again whenever the file is rewritten.
class FolderWatcher {
 public:
  explicit FolderWatcher(std::string folder) : folder_(std::move(folder)) {}

  /// Returns the new and changed files. One that cannot be read or run is only reported on stderr.
  std::vector<ProgramFile> take(const Rules& rules);
  /// Marks the file as seen, so that take() skips it. Returns whether it was new or changed.
  bool skip(const std::string& file);
  /// Returns the files that take() rejected and that have not changed since, each with the reason.
  [[nodiscard]] const std::map<std::string, std::string>& damaged() const { return damaged_; }

 private:
  std::string folder_;
  std::map<std::string, std::filesystem::file_time_type> seen_;
  std::map<std::string, std::string> damaged_;
};

/// Returns the finding for a saved program, given how it failed when replayed. If it passed, the
/// finding is marked as flaky and has the failure that the file's comments describe.
Finding finding_in(const Source& source, const std::optional<Failure>& failure);

}  // namespace hookproof
