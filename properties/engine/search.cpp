#include "properties/engine/search.h"

#include <algorithm>
#include <map>
#include <utility>

#include "properties/engine/generate.h"
#include "properties/engine/pattern.h"

namespace hookproof {
namespace {

class Search {
 public:
  Search(Worker& worker, const std::function<bool(const SearchResult&)>& go_on)
      : worker_(worker), go_on_(go_on) {}

  SearchResult finish(const SearchPlan& plan) && {
    for (const Finding& bug : plan.known ? plan.known->by_pattern() : std::vector<Finding>{}) {
      patterns_[bug.law()].push_back(bug.program);
    }
    const auto profiles = plan.profiles.empty() ? profiles_for(worker_.rules()) : plan.profiles;
    while (has_budget()) {
      const Profile profile = profile_at(result_.programs, profiles);
      ++result_.by_profile[static_cast<std::size_t>(profile)];
      Program program = generate(plan.seed, result_.programs++, profile, worker_.rules());
      bool cut_short = false;
      if (plan.known) {
        Program steered = plan.known->steer(program, worker_.rules());
        cut_short = steered != program;
        result_.operations_lost += program.operations.size() - steered.operations.size();
        program = std::move(steered);
      }
      if (!examine(std::move(program)) || cut_short) ++result_.cut_short;
    }
    for (Finding& finding : result_.findings) {
      if (finding.hung()) finding = confirm(worker_, finding, minimise(worker_, finding));
    }
    return std::move(result_);
  }

 private:
  bool has_budget() { return result_.findings.size() < most_findings && go_on_(result_); }

  [[nodiscard]] bool has_hang() const {
    return std::any_of(result_.findings.begin(), result_.findings.end(),
                       std::mem_fn(&Finding::hung));
  }

  /// Takes out of the program what would go over a limit.
  Verdict run_within_limits(Program& program) {
    for (int tries = 2; tries > 0; --tries) {
      try {
        return has_hang() ? worker_.run_hastily(program) : worker_.run(program);
      } catch (const LimitError&) {
        program = steer_around(std::move(program), worker_.rules(), {});
      }
    }
    return {};
  }

  /// A failure is never dismissed for looking like an earlier one. The program runs again without
  /// the operations that earlier findings need, and whatever fails then is something else.
  /// False if a known bug ended it.
  bool examine(Program program) {
    for (;;) {
      const Verdict verdict = run_within_limits(program);
      result_.coverage.merge(verdict.coverage);
      if (!verdict.failure) return true;
      if (verdict.known) return false;

      const Finding found{program, *verdict.failure};
      if (found.hung()) {
        // Hangs are slow to shrink, so only the first is kept, and it waits for the search's end.
        if (!has_hang()) result_.findings.push_back(found);
        return true;
      }
      if (!is_explained(up_to_failure(program, found.failure), found.law())) {
        if (!investigate(found) || !has_budget()) return true;
      }
      for (const auto& [law, patterns] : patterns_) {
        program = steer_around(std::move(program), patterns);
      }
      if (program == found.program) return true;
    }
  }

  /// An undecided program counts too: shrinking could not get away from a pattern that it has.
  bool is_explained(const Program& program, Law law) {
    const auto& patterns = patterns_[law];
    return std::any_of(patterns.begin(), patterns.end(), [&](const Program& pattern) {
      return look_for(pattern, program) != Containment::absent;
    });
  }

  /// False if the failure did not repeat.
  bool investigate(const Finding& found) {
    auto& patterns = patterns_[found.law()];
    // Keeping clear of earlier findings stops a rare fault from sliding into a common one on the
    // way down. If the small result then still shrinks to one of them, it is another form of it.
    const Finding apart = minimise(worker_, found, patterns);
    const Finding shrunk = patterns.empty() ? apart : minimise(worker_, apart);
    if (is_explained(shrunk.program, found.law())) {
      patterns.push_back(apart.program);
      return true;
    }
    const Finding finding = confirm(worker_, found, shrunk);
    if (!finding.flaky) patterns.push_back(finding.program);
    keep(finding);
    return !finding.flaky;
  }

  void keep(const Finding& finding) {
    auto& findings = result_.findings;
    const auto same_law = [&](const Finding& other) { return other.law() == finding.law(); };
    if (finding.flaky && std::any_of(findings.begin(), findings.end(), same_law)) return;
    std::erase_if(findings, [&](const Finding& earlier) {
      return same_law(earlier) && !earlier.hung() && contains(earlier.program, finding.program);
    });
    findings.push_back(finding);
  }

  Worker& worker_;
  const std::function<bool(const SearchResult&)>& go_on_;
  std::map<Law, std::vector<Program>> patterns_;
  SearchResult result_;
};

}  // namespace

SearchResult search(Worker& worker, const SearchPlan& plan,
                    const std::function<bool(const SearchResult&)>& go_on) {
  return Search(worker, go_on).finish(plan);
}

}  // namespace hookproof
