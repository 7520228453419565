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
  explicit Folder(const std::string& path);

  std::string top;
  std::string record;
  /// Programs that showed a new mark.
  std::string corpus;
  /// Programs that failed and have not been shrunk yet.
  std::string pending;
  std::string findings;

  /// Empty if there is none. Throws UsageError for one that cannot be read.
  [[nodiscard]] std::optional<Record> read_record() const;
  /// Throws UsageError if there is none.
  [[nodiscard]] Record existing_record() const;
  /// Makes the folders, and keeps other commands out until this process and its forks have gone.
  /// Throws UsageError if one is there already.
  void claim() const;
};

/// Completes the options from the campaign's record, if `options.out` has one. Throws UsageError if
/// that folder cannot take the campaign.
Options campaign_options(Options options, const std::string& default_subject);

/// The name under which a campaign keeps it.
std::string name_for(const Program& program);
/// Gives the file. Throws EnvironmentError.
std::string keep_program(const std::string& folder, const Program& program,
                         const std::string& comment = "");

/// The same for a finding. The error has its program, so that it is not lost.
std::string keep_finding(const Invocation& invocation, const Folder& folder,
                         const Finding& finding);
EnvironmentError not_kept(const std::string& cause, const Program& failing);

/// Reads each program of a folder as it comes, and again if its file is written anew.
class FolderWatcher {
 public:
  explicit FolderWatcher(std::string folder) : folder_(std::move(folder)) {}

  /// One that cannot be read or run is named on stderr, and left where it is.
  std::vector<ProgramFile> take(const Rules& rules);
  /// Gives whether the file was new to it.
  bool skip(const std::string& file);
  /// The files that it has passed over and that are still as they were, each with the cause.
  [[nodiscard]] const std::map<std::string, std::string>& damaged() const { return damaged_; }

 private:
  std::string folder_;
  std::map<std::string, std::filesystem::file_time_type> seen_;
  std::map<std::string, std::string> damaged_;
};

/// A saved finding, with how it fails here. If it does not, it is flaky, and is as its comment
/// says.
Finding finding_in(const Source& source, const std::optional<Failure>& failure);

}  // namespace hookproof
