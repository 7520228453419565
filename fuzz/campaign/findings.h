// A campaign's findings, from the files in its folder. A failure that it has seen stays a finding
// until its program is known, or passes often enough to rule out an intermittent fault.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "fuzz/folder/folder.h"

namespace hookproof {

class Findings {
 public:
  /// Replays what earlier runs found. `record` is kept up to date, and must outlive it.
  Findings(Invocation& invocation, const Folder& folder, Record& record);

  /// Takes in the files that have come since the last call. `cpu_seconds` is the run's so far.
  void collect(double cpu_seconds);
  /// At the end: takes in the failures that a job saved and did not finish shrinking.
  void collect_pending();

  [[nodiscard]] std::size_t count() const { return filed_.size(); }
  [[nodiscard]] std::vector<Finding> all() const;
  [[nodiscard]] FiledFinding file(const Finding& finding) const;
  /// For a name in Record::cured.
  [[nodiscard]] bool is_known(const std::string& name) const { return known_.contains(name); }
  /// Why the campaign cannot pass even with no finding, or nothing.
  [[nodiscard]] std::string damage() const { return damage_; }

 private:
  enum class Age : std::uint8_t { old, fresh, pending };
  void take(const ProgramFile& file, Age age, double cpu_seconds = 0);
  void restore(const FindingRecord& recorded);
  void note_damage(const FolderWatcher& watcher);
  void update_record();

  Invocation& invocation_;
  const Folder& folder_;
  Record& record_;
  FolderWatcher watcher_;
  /// The names of the files whose programs have both failed and passed.
  std::set<std::string> intermittent_;
  std::set<std::string> known_;
  /// By their programs' text.
  std::map<std::string, FiledFinding> filed_;
  std::string damage_;
};

}  // namespace hookproof
