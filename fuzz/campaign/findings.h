// A campaign's findings, read from the files in its folder. A failure stays a finding until it
// matches a known bug, or its program passes often enough to rule out an intermittent fault.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "fuzz/folder/folder.h"

namespace hookproof {

class Findings {
 public:
  /// Replays what earlier runs found. `record` is kept up to date, and must outlive this object.
  Findings(Invocation& invocation, const Folder& folder, Record& record);

  /// Replays the files that are new since the last call. `cpu_seconds` is the run's time so far.
  void collect(double cpu_seconds);
  /// At the end of a run, adds the failures that a job saved but did not finish shrinking.
  /// Returns an error message for the saved failures that cannot be run again, or an empty string.
  [[nodiscard]] std::string collect_pending();

  [[nodiscard]] std::size_t count() const { return filed_.size(); }
  [[nodiscard]] std::vector<Finding> all() const;
  [[nodiscard]] FiledFinding file(const Finding& finding) const;
  /// Whether a file in Record::cured still fails, but now as a known bug.
  [[nodiscard]] bool is_known(const std::string& name) const { return known_.contains(name); }

  /// Whether one of them fails the campaign, since it has no accepted cause in a library.
  [[nodiscard]] bool has_own() const { return has_own_; }

 private:
  enum class Age : std::uint8_t { old, fresh, pending };
  void take(const ProgramFile& file, Age age, double cpu_seconds = 0);
  void restore(const FindingRecord& recorded);
  void update_record();

  Invocation& invocation_;
  const Folder& folder_;
  Record& record_;
  FolderWatcher watcher_;
  bool has_own_ = false;
  /// The names of the files whose programs have both failed and passed.
  std::set<std::string> intermittent_;
  std::set<std::string> known_;
  /// The key is the program's text.
  std::map<std::string, FiledFinding> filed_;
};

}  // namespace hookproof
