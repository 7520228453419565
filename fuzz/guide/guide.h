// The source of a campaign's programs. Some are new and random, and the others are libFuzzer's
// mutants of earlier ones. A build without libFuzzer has only the first kind.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <random>
#include <unordered_map>
#include <vector>

#include "fuzz/guide/libfuzzer.h"
#include "fuzz/guide/survey.h"
#include "properties/engine/generate/generate.h"
#include "properties/engine/generate/plan.h"
#include "properties/engine/run/signals.h"

namespace hookproof {

class Guide {
 public:
  /// docs/benchmarks.md has the reason for this share.
  static constexpr std::size_t default_percent_random = 80;
  /// Mutants of a survey's programs are much shorter than new ones, and the model accepts more of
  /// their switches.
  static constexpr std::size_t percent_random_with_switches = 25;

  Guide(Rules rules, std::vector<Profile> profiles, std::uint64_t seed,
        std::size_t percent_random = default_percent_random);

  /// Has next() begin with a survey of the subject's only network, which must have switches. Jobs
  /// that have the same `order` take every `jobs`th switch, each from its own `job` on.
  void begin_survey(std::uint64_t order, std::size_t job, std::size_t jobs);
  [[nodiscard]] std::size_t survey_left() const { return survey_ ? survey_->left() : 0; }

  /// learn() must follow, once the program has run. Throws EnvironmentError.
  GeneratedProgram next();
  /// Records the signals of a program, which may also be one from elsewhere. A program that has
  /// failed has none. Returns whether any of them was new.
  bool learn(const Program& program, const Signals& signals);

  [[nodiscard]] std::size_t code_signals() const { return code_signals_; }
  [[nodiscard]] std::size_t situation_signals() const { return counters_.size() - code_signals_; }
  /// These two are about libFuzzer's processes.
  [[nodiscard]] double cpu_seconds() const;
  [[nodiscard]] std::size_t megabytes() const;

 private:
  /// Each family has a libFuzzer of its own, so that the profiles keep their shares of the search.
  struct Fuzzer {
    std::unique_ptr<LibFuzzer> process;
    /// For each counter, whether that process has been told of it.
    std::vector<bool> knows;
  };
  Fuzzer& fuzzer_of(Family family) { return fuzzers_[static_cast<std::size_t>(family)]; }
  void start(Family family);

  Rules rules_;
  std::vector<Profile> profiles_;
  std::uint64_t seed_;
  std::size_t percent_random_;
  std::mt19937_64 random_;
  std::size_t drawn_ = 0;
  /// The plan for each profile of networks, and how many of its programs have been drawn.
  std::map<Profile, NetworkPlan> plans_;
  std::map<Profile, std::size_t> planned_;
  /// Signals are numbered as they appear, so that no two share one of libFuzzer's counters.
  std::unordered_map<Signal, std::uint32_t> counters_;
  std::size_t code_signals_ = 0;
  std::array<Fuzzer, families.size()> fuzzers_;
  /// The one whose mutant is running, or null.
  Fuzzer* waiting_ = nullptr;
  std::optional<Survey> survey_;
  /// The program that is running is the survey's.
  bool is_surveying_ = false;
};

}  // namespace hookproof
