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
#include "properties/engine/search/known.h"
#include "properties/engine/search/table.h"
#include "properties/engine/search/upstream.h"
#include "properties/engine/subject/inspectable.h"
#include "properties/engine/subject/locatable.h"

namespace hookproof {

/// How many functions to look at a report names for one finding.
constexpr std::size_t suspects_shown = 3;

/// A finding and the file that holds it.
struct FiledFinding {
  Finding finding;
  /// The finding's program, with the line numbers that it has in the file.
  Source source;
  /// The file's path, or nothing if it could not be saved.
  std::optional<std::string> file;
  /// If the finding is a known bug, the path of that bug's file.
  std::optional<std::string> known{};
  /// The index in Report::findings of its group's first finding, unless this is that finding.
  std::optional<std::size_t> follows{};
  std::string device{};
  /// For a known bug in a search: the files of its entry that fail, and whether it needs a hook.
  std::vector<std::string> witnesses{};
  bool needs_hook = true;
  /// The best comes first.
  std::vector<Suspect> suspects{};
  /// For a wrong result: the first module in which the model differs from its twin.
  std::string first_difference{};
  /// For a page: the script of `export --issue`, or a comment that says why there is none.
  std::string script{};
  /// For a group's first finding: how many more the group has, and the folder that holds them.
  std::size_t others = 0;
  std::string folder_of_others{};
  /// With `--against`, or after a campaign's libraries have changed: a sentence on what the earlier
  /// version does with the program.
  std::string before{};
  /// The known cause in a library, if the finding has one.
  std::optional<UpstreamCause> upstream{};
  /// The architecture that it was found on, if that is one of several.
  std::string architecture{};
};

/// What a check says of an architecture.
struct Architecture {
  enum class Status : std::uint8_t { checked, not_built, not_reached };
  static constexpr auto status_names =
      std::to_array<std::string_view>({"checked", "not-built", "not-reached"});
  /// One toggle alone.
  struct Alone {
    std::string toggle;
    Cell::Result result = Cell::Result::untried;
    std::string refusal{};
    /// The index in Report::findings of the program that shows its failure.
    std::optional<std::size_t> finding{};
  };

  std::string name;
  Status status = Status::checked;
  /// Why it was not checked.
  std::string reason{};
  double entered = 0;
  std::vector<Alone> cells{};
  /// Pairs of toggles and random programs were tried too.
  bool has_pairs = false;
  /// In a sweep: the time of its processes, deriving included.
  double cpu_seconds = 0;
  Coverage coverage{};
};

/// What a check has found beside an earlier version, apart from the newly broken programs, which
/// are its findings.
struct Against {
  std::string versions;
  /// Each of these has the earlier version's failure.
  std::vector<FiledFinding> fixed{};
  std::vector<FiledFinding> failing_in_both{};
  /// The changed files of which no program ran a function.
  std::vector<std::string> not_run{};
};

/// What a replay says of one entry of a known list.
struct ReplayedEntry {
  std::string file;
  WitnessStatus status = WitnessStatus::present;
};

struct Report {
  /// The name that the user runs hookproof by, for the replay command. Empty if there is none.
  std::string command;
  std::string subject;
  Versions versions;
  std::string device;
  /// Set only for a random search.
  std::optional<std::uint64_t> seed{};
  /// The profiles, written as the value of --profile.
  std::string profile{};
  std::vector<Profile> profiles{};
  /// The device that each profile runs on.
  std::map<Profile, std::string> devices{};
  /// The subject's profiles that did not run, each with the reason.
  std::map<Profile, std::string> not_run{};
  Rules rules{};
  /// The environment variables that the replay command needs to run this build, as `NAME=VALUE `.
  std::string variables{};
  bool ignores_known = false;
  SearchStats search_stats{};
  bool avoids_known = false;
  /// Further lines of the summary, each with its label.
  std::vector<std::pair<std::string, std::string>> notes{};
  /// Files of known bugs that the subject does not have.
  std::vector<std::string> expired{};
  /// The main file of each known bug whose witnesses all pass.
  std::vector<std::string> expired_entries{};
  /// A description of each known bug that behaves differently from what its files record.
  std::vector<std::string> changed_entries{};
  /// Files that were replayed and passed.
  std::vector<std::string> passed{};
  std::vector<ReplayedEntry> entries{};
  std::optional<Against> against{};
  /// Lists each known bug, and each finding of a group.
  bool shows_details = false;
  /// Why a run with no finding is still not a pass.
  std::string problem{};
  Table table{};
  /// Each of the networks' lines that was refused, with the reason.
  Words refusals{};
  double cpu_seconds = 0;
  std::vector<FiledFinding> findings{};
  /// The subject's own architecture, or those of a sweep, or those that a change has touched.
  std::vector<Architecture> architectures{};
  bool is_sweep = false;
  /// The libraries' general known causes that have excused a difference on an architecture.
  Words assumed_causes{};
  Coverage coverage{};
  /// In a campaign: the files of findings that earlier versions of the libraries did not have, and
  /// of those that pass since the libraries have changed.
  std::vector<std::string> newly_broken{};
  std::vector<std::string> fixed{};

  [[nodiscard]] bool is_search() const { return !profiles.empty(); }
  [[nodiscard]] bool is_one_architecture() const {
    return !architectures.empty() && !is_sweep && rules.network();
  }
  [[nodiscard]] std::size_t known_findings() const;
};

/// Returns a text like `diffusers 0.43.0, torch 2.14.1`, or else the subject's name.
std::string describe_versions(const Report& report);

/// Quotes the word for a shell, if it needs quoting.
std::string shell_word(const std::string& word);
/// Returns the subject that replays a finding.
const std::string& subject_of(const Report& report, const FiledFinding& filed);
/// Returns the command that replays a saved finding.
std::string replay_command(const Report& report, const FiledFinding& filed);

/// Returns the program's operations on one line, with semicolons between them.
std::string one_line(const Program& program);
/// Returns a text like `HookRegistry.remove_hook, at diffusers/hooks/hooks.py:212`.
std::string describe_suspect(const Suspect& suspect);
/// Returns the known cause with its thread, the workaround and how to accept it, each after a
/// label. There are none for a finding that has no such cause.
std::vector<std::pair<std::string, std::string>> describe_upstream(const FiledFinding& filed);
/// Returns a text like `80% of the 120 statements of modeling_llama.py ran with a toggle on`.
std::string describe_coverage(const Coverage& coverage);
/// Returns a line such as `diffusers: 2 findings in 100 programs (...)`.
std::string describe_verdict(const Report& report);
/// Returns a phrase for each profile, line, toggle and pair of toggles that a search never ran.
std::vector<std::string> not_exercised(const Report& report);

/// A search's known bugs, and all but the first finding of a group, get only a sentence and a path.
std::string describe_finding(const Report& report, const FiledFinding& filed);
/// Prints each operation with the subject's events, up to the first failure.
void print_trace(std::ostream& out, const Source& source, const std::vector<Step>& trace);

/// Returns the verdict, and for a search what it covered.
std::string summary_for(const Report& report);
/// Returns the verdict, the first few groups, and a line for each other finding.
std::string brief_for(const Report& report);
/// Returns a network's table, or else the verdict, and the findings, for a pull request.
std::string markdown_for(const Report& report);
/// Returns a bug report for the library's maintainers, in Markdown. The finding must have a script.
std::string issue_for(const Report& report, const FiledFinding& filed);
std::string json_for(const Report& report);
std::string junit_for(const Report& report);

}  // namespace hookproof
