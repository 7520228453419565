// Runs programs until the budget ends, and keeps one shrunk finding for each distinct failure.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <vector>

#include "properties/engine/search/finding.h"
#include "properties/engine/search/known.h"
#include "properties/engine/run/search_stats.h"
#include "properties/engine/worker/worker.h"

namespace hookproof {

/// A registry that is broken throughout would otherwise bury its first findings.
inline constexpr std::size_t max_findings = 50;

struct SearchResult : SearchStats {
  std::vector<Finding> findings;
  /// Runs that failed in this process, for whatever reason.
  std::size_t failures = 0;
  /// Why the subject could not go on, if there were findings by then.
  std::string broken{};
  /// A program was given up before its end.
  bool stopped = false;
};

struct SearchPlan {
  std::uint64_t seed = 0;
  /// In the order of the enumeration. Empty for all that apply.
  std::vector<Profile> profiles{};
  /// Made with the same worker.
  const KnownList* known = nullptr;
  /// If set, the search ends after that many programs at the latest, and may run them in stretches.
  std::optional<std::size_t> programs{};
  /// In place of the seed's random programs. They run as they are, known bugs or not.
  Sequence sequence{};
  /// Each runaway is shrunk at once and then steered round. Otherwise only the first is kept, and
  /// it is shrunk at the end.
  bool shrinks_hangs_at_once = false;
  /// Told of a failure before it is shrunk, and of each new finding.
  std::function<void(const Finding&)> on_failure{};
  std::function<void(const Finding&)> on_finding{};
};

/// Asked before each program or stretch, and after each new finding.
using GoOn = std::function<bool(const SearchResult&)>;

/// The least that a subject can run. It goes last, to show what the program before it left behind.
Program closing_program(const Rules& rules);

/// For a source of programs that depends on what they do.
class Search {
 public:
  Search(Worker& worker, SearchPlan plan, GoOn go_on);

  [[nodiscard]] bool has_budget() const;
  /// Takes out what would meet a known bug, or run away again.
  [[nodiscard]] GeneratedProgram avoiding_known_bugs(GeneratedProgram drawn) const;
  /// Runs the program, and follows up any failure. Gives its marks if it passed. Throws Stopped.
  Signals take(GeneratedProgram& drawn);
  /// Makes no new finding of one that was made elsewhere.
  void recognise(const Finding& finding);
  /// After the last program: runs closing_program() in the same process, and follows up a failure.
  void look_for_late_failure();
  [[nodiscard]] const SearchResult& result() const { return result_; }

  /// Runs the plan's own programs.
  SearchResult run() &&;

 private:
  [[nodiscard]] bool has_hang_or_oom() const;
  [[nodiscard]] Worker::Wait wait() const;
  /// False past the sequence's end.
  bool take_next(const Sequence& sequence);
  Verdict run_within_limits(Program& program, bool with_signals);
  void conclude(const GeneratedProgram& drawn, Verdict verdict);
  void examine(Program program, Verdict verdict);
  bool is_explained(const Program& program, Law law);
  bool is_nothing_new(const Finding& found, bool was_excused);
  bool investigate(const Finding& found, bool was_excused);
  void keep(const Finding& finding);

  Worker& worker_;
  SearchPlan plan_;
  GoOn go_on_;
  std::map<Law, std::vector<Program>> patterns_;
  std::vector<Program> hangs_or_ooms_;
  /// The failures of the findings that no single program repeats.
  std::vector<Failure> needing_others_;
  ProgramLog log_before_hang_;
  SearchResult result_;
};

inline SearchResult search(Worker& worker, SearchPlan plan, GoOn go_on) {
  return Search(worker, std::move(plan), std::move(go_on)).run();
}

}  // namespace hookproof
