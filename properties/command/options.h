// The command line. CLI11 compiles slowly, so only options.cpp sees it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "properties/engine/generate/profile.h"
#include "properties/engine/subject/catalogue.h"

namespace hookproof {

inline constexpr std::array<std::string_view, 3> devices{"cpu", "virtual", "cuda"};

namespace exit_code {
inline constexpr int clean = 0;
inline constexpr int finding = 1;
inline constexpr int usage = 2;
inline constexpr int broken = 3;
inline constexpr int interrupted = 130;
}  // namespace exit_code

/// Bad usage or bad input. The message is shown as it is.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Options;

/// A set of options that verbs share. options.cpp has their names and their help texts.
enum class OptionGroup : std::uint8_t {
  search,
  budgets,
  against,
  earlier,
  exporting,
  campaign,
  campaign_folder,
  promotion,
  programs,
  one_program,
  subject,
  out,
  known,
  device,
  json,
  all
};

struct Verb {
  std::string name;
  std::string help;
  std::vector<OptionGroup> takes;
  /// Exactly one of these two is set. They return the exit status.
  std::function<int(const Options&, const CatalogueEntry&)> run{};
  std::function<int(const Options&)> run_without_subject{};
  /// For a verb that works on a campaign: completes the options from the campaign's folder.
  std::function<Options(Options, const std::string& default_subject)> open_campaign{};
  /// The help for OptionGroup::one_program.
  std::string file_help{};
  /// The verb's standard output is a script, so no report may be printed there.
  bool prints_script = false;

  [[nodiscard]] bool has(OptionGroup group) const { return std::ranges::count(takes, group) > 0; }
};

struct Options {
  const Verb* verb = nullptr;
  std::optional<std::string> subject;
  /// The subject was named by a file or a campaign's record, and not by the user.
  bool subject_is_recorded = false;
  /// In the order of Profile. An empty list means all profiles that apply to the subject.
  std::vector<Profile> profiles;
  bool profile_given = false;
  /// If not set, the device is the CPU, unless the profiles or files need an accelerator.
  std::optional<std::string> device;
  /// Where a resumed campaign runs its offloading profiles, if not on `device`.
  std::optional<std::string> second_device;
  std::vector<std::string> paths;
  std::string out = "hookproof-findings";
  std::vector<std::string> known;
  std::vector<std::string> accepted;
  std::optional<std::string> junit;
  std::optional<std::string> markdown;
  std::optional<std::string> html;
  /// A file for the short report that a failing test shows.
  std::optional<std::string> brief;
  /// The earlier version to compare with, as a folder or as a git revision.
  std::optional<std::string> against;
  std::optional<std::string> against_rev;
  /// In the process that runs the earlier version: where each job's programs come from.
  std::vector<int> sockets;
  double seconds = 10;
  bool seconds_given = false;
  /// If these two are not set, a network's limits follow its measured cost.
  std::optional<double> hang_seconds;
  std::optional<std::size_t> memory_megabytes;
  std::optional<std::size_t> programs;
  std::optional<std::uint64_t> seed;
  std::optional<std::size_t> exhaustive;
  std::size_t modules = 1;
  /// The shard's index, counted from zero, and the number of shards.
  std::pair<std::size_t, std::size_t> shard{0, 1};
  std::optional<std::size_t> jobs;
  std::optional<std::string> scheduler;
  std::string regressions = "corpus/regressions";
  std::string name;
  bool first = false;
  bool trace = false;
  bool json = false;
  bool all = false;
  bool no_known = false;
  bool details = false;
  bool pytest = false;
  bool issue = false;
  /// The findings are for a page, which shows a script for each.
  bool with_scripts = false;
  /// A sweep also tries the toggles for training.
  bool training = false;
  /// This run is a part of a campaign or of a sweep, so RequiredCoverage does not apply to it.
  bool round = false;
  /// This run is a sweep's first check of an architecture, which tries each toggle alone.
  bool is_brief = false;
  /// This run is one architecture's turn in a campaign on many.
  bool is_turn = false;
  /// For the benchmark of guidance: a campaign runs only random programs.
  bool is_unguided = false;

  /// Returns the limits that the user has set, and what a sweep is to include, as options for
  /// another run of the command.
  [[nodiscard]] std::vector<std::string> limit_arguments() const;
  /// Whether a check's budget is in seconds.
  [[nodiscard]] bool is_timed() const { return !programs && (!exhaustive || seconds_given); }
  [[nodiscard]] bool searches() const { return verb->has(OptionGroup::search); }
  [[nodiscard]] bool uses_known() const {
    return !no_known && (verb->has(OptionGroup::known) || verb->open_campaign);
  }
};

/// Returns the named profiles in the order of Profile, or an empty list if `all` is named.
std::vector<Profile> profiles_named(const std::vector<std::string>& names);

/// Returns nothing if it has printed the help or the version instead. The result points into
/// `verbs`. Throws UsageError.
std::optional<Options> parse_options(std::vector<std::string> arguments,
                                     const std::vector<Verb>& verbs);

}  // namespace hookproof
