// Runs programs on an earlier version of the library too, and sorts out what a change has broken,
// what it has fixed, and what fails in both versions. No trigger applies to either version.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "properties/engine/search/known.h"
#include "properties/engine/search/update.h"
#include "properties/engine/worker/earlier_version.h"

namespace hookproof {

/// A failure that the change has not caused.
struct OldFailure {
  Finding finding;
  /// The witness's file, if this is a known bug.
  std::optional<std::string> known{};
};

class Comparison {
 public:
  /// Both must outlive this object. The list's triggers only serve to get past a failure that both
  /// versions have just shown.
  Comparison(EarlierVersion& earlier, const KnownList& known) : earlier_(earlier), known_(known) {}

  /// Compares the known bugs' witnesses, and returns those that are newly broken.
  std::vector<Finding> compare_witnesses(Workers& workers);

  /// Call this before the worker runs the program, and sort() afterwards.
  void begin(const Worker& worker, const Program& program) { earlier_.begin(program, worker); }
  struct NothingNew {
    /// The program without what fails in both versions, or with an `insist` before a line that only
    /// the present version refuses. It is worth running if it has changed.
    Program rest;
    /// The shortest known program for that failure, if there was one.
    std::optional<Program> cause{};
  };
  /// Returns nothing if the program's failure may be new. It should then be shrunk with
  /// differs(), and given to confirm_as_new().
  std::optional<NothingNew> sort(Worker& worker, const Program& program, const Verdict& present);
  /// Whether the earlier version does not fail in that way.
  bool differs(const Worker& worker, const Program& program, const Failure& failure);
  /// Returns the finding, or a smaller one, unless it turns out to be an old failure after all.
  std::optional<Finding> confirm_as_new(Worker& worker, const Finding& finding);

  /// Returns how the earlier version fails on the program, or nothing if it passes.
  std::optional<Failure> earlier_failure(const Worker& worker, const Program& program);
  /// Each of these has the earlier version's failure.
  [[nodiscard]] const std::vector<OldFailure>& fixed() const { return fixed_; }
  [[nodiscard]] const std::vector<OldFailure>& failing_in_both() const { return in_both_; }

  /// Each job of a search calls this first, and then passes on to the others what it has learnt.
  void use_for_job(std::size_t job) { earlier_.use_for_job(job); }
  std::vector<Update> take_unsent() { return std::exchange(unsent_, {}); }
  /// Notes a failure that is fixed or in both versions. Returns false if it is nothing new.
  bool apply(const Update& update);

 private:
  void learn(const Update& update);
  bool is_fixed(Worker& worker, const Program& program, Failure& before);
  void note_fix(Worker& worker, Finding before);
  bool is_intermittent_in_both(Worker& worker, const Finding& finding);
  /// The earlier version fails in the same way, or lacks something that the program needs.
  std::optional<NothingNew> sort_old(Worker& worker, const Finding& found, bool ran_before);
  [[nodiscard]] NothingNew past_old_failures(Program program, const Program& failing) const;
  [[nodiscard]] bool may_shrink_more(const Worker& worker) const;

  EarlierVersion& earlier_;
  const KnownList& known_;
  std::vector<OldFailure> fixed_;
  std::vector<OldFailure> in_both_;
  std::vector<Update> unsent_;
  /// The programs that were sorted, and the tries that went into shrinking old failures.
  std::size_t programs_ = 0;
  std::size_t tries_ = 0;
};

}  // namespace hookproof
