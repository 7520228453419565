// The command line. CLI11 compiles slowly, so only options.cpp sees it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "properties/engine/generate/profile.h"

namespace hookproof {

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

struct Options {
  enum class Verb : std::uint8_t {
    check,
    replay,
    shrink,
    reproduce,
    subjects,
    fuzz,
    report,
    minimise,
    promote
  };

  Verb verb = Verb::check;
  std::optional<std::string> subject;
  /// The subject was named by a file or a campaign's record, and not by the user.
  bool subject_is_recorded = false;
  /// In the order of the enumeration. Empty for all that apply.
  std::vector<Profile> profiles;
  bool profile_given = false;
  /// If empty, it is the CPU, unless what was asked for needs an accelerator.
  std::optional<std::string> device;
  /// Where a resumed campaign runs its offloading profiles, if not on `device`.
  std::optional<std::string> second_device;
  std::vector<std::string> paths;
  std::string out = "hookproof-findings";
  std::vector<std::string> known;
  std::optional<std::string> junit;
  double seconds = 10;
  bool seconds_given = false;
  double hang_seconds = 20;
  std::optional<std::size_t> programs;
  std::optional<std::uint64_t> seed;
  std::optional<std::size_t> exhaustive;
  std::size_t modules = 1;
  /// From zero, and of how many.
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
  /// It is one round of a campaign on a cluster, which need not run every operation by itself.
  bool round = false;

  [[nodiscard]] bool searches() const { return verb == Verb::check || verb == Verb::fuzz; }
  [[nodiscard]] bool uses_known() const {
    return !no_known && (verb == Verb::check || verb == Verb::replay || verb == Verb::fuzz ||
                         verb == Verb::minimise);
  }
};

/// Those that the names choose, in the order of the enumeration. Empty for `all`.
std::vector<Profile> profiles_named(const std::vector<std::string>& names);

/// Empty if it printed help or the version instead. Throws UsageError.
std::optional<Options> parse_options(std::vector<std::string> arguments);

}  // namespace hookproof
