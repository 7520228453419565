// The command line. CLI11 compiles slowly, so only options.cpp sees it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "properties/engine/profile.h"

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
  /// In the order of the enumeration. Empty for all that apply.
  std::vector<Profile> profiles;
  /// If empty, it is the CPU, unless what was asked for needs an accelerator.
  std::optional<std::string> device;
  std::vector<std::string> paths;
  std::string out = "hookproof-findings";
  std::vector<std::string> known;
  std::optional<std::string> junit;
  double seconds = 10;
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

  [[nodiscard]] bool uses_known() const {
    return !no_known && (verb == Verb::check || verb == Verb::replay || verb == Verb::fuzz ||
                         verb == Verb::minimise);
  }
};

/// Empty if it printed help instead. Throws UsageError.
std::optional<Options> parse_options(std::vector<std::string> arguments);

}  // namespace hookproof
