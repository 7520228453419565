// What a command prints. Golden files in report/golden pin the text.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/text/parse.h"
#include "properties/engine/run/search_stats.h"
#include "properties/engine/search/finding.h"

namespace hookproof {

/// A finding and the file that holds it.
struct FiledFinding {
  Finding finding;
  /// The finding's program, with the lines it has in the file.
  Source source;
  /// Empty if it could not be saved.
  std::optional<std::string> file;
  /// The file of the known bug that it is.
  std::optional<std::string> known{};
  /// If it is not the first of its group, the index of that one in Report::findings.
  std::optional<std::size_t> follows{};
  std::string device{};
  /// For a known bug in a search: the files of its entry that fail, and whether it needs a hook.
  std::vector<std::string> witnesses{};
  bool needs_hook = true;
};

struct Report {
  /// How the user starts hookproof, for the replay command.
  std::string command;
  std::string subject;
  Versions versions;
  std::string device;
  /// Only a random search has one.
  std::optional<std::uint64_t> seed{};
  /// As `--profile` would name them.
  std::string profile{};
  std::vector<Profile> profiles{};
  /// Where each of those runs.
  std::map<Profile, std::string> devices{};
  /// The subject's profiles that did not run, each with the reason.
  std::map<Profile, std::string> not_run{};
  Rules rules{};
  /// What must be set for that command to run this build, as `NAME=VALUE `.
  std::string variables{};
  bool ignores_known = false;
  SearchStats search_stats{};
  bool avoids_known = false;
  /// Further lines of the summary, each with its label.
  std::vector<std::pair<std::string, std::string>> notes{};
  /// Files of known bugs that the subject does not have.
  std::vector<std::string> expired{};
  /// The main file of each entry whose witnesses all pass.
  std::vector<std::string> expired_entries{};
  /// What has become of each entry that fails otherwise than it is recorded to.
  std::vector<std::string> changed_entries{};
  /// Files that were replayed and passed.
  std::vector<std::string> passed{};
  double cpu_seconds = 0;
  std::vector<FiledFinding> findings{};

  [[nodiscard]] bool is_search() const { return !profiles.empty(); }
  [[nodiscard]] std::size_t known_findings() const;
};

/// `diffusers 0.43.0, torch 2.14.1`, or the subject's name if it has no versions.
std::string describe_versions(const Report& report);

/// Quoted for a shell, if it needs that.
std::string shell_word(const std::string& word);
/// The command that shows a saved finding again.
std::string replay_command(const Report& report, const FiledFinding& filed);

/// In a search, one that is known or follows another gets only its sentence and its file.
void print_finding(std::ostream& out, const Report& report, const FiledFinding& filed);
/// The verdict, and for a search what it covered.
void print_summary(std::ostream& out, const Report& report);
/// Each operation with the subject's events, up to a failure.
void print_trace(std::ostream& out, const Source& source, const std::vector<Step>& trace);
void print_json(std::ostream& out, const Report& report);
/// `problem` is why a run with no finding is still not a pass, or empty.
void print_junit(std::ostream& out, const Report& report, const std::string& problem);

}  // namespace hookproof
