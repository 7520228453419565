#include "properties/engine/search.h"

#include <algorithm>
#include <utility>

#include "properties/engine/generate.h"
#include "properties/engine/pattern.h"

namespace hookproof {

Search::Search(Worker& worker, SearchPlan plan, GoOn go_on)
    : worker_(worker), plan_(std::move(plan)), go_on_(std::move(go_on)) {
  if (plan_.profiles.empty()) plan_.profiles = profiles_for(worker.rules());
  if (!plan_.known) return;
  for (const Finding& bug : plan_.known->by_pattern()) patterns_[bug.law()].push_back(bug.program);
}

SearchResult Search::run() && {
  const Sequence random = [this](std::size_t index) {
    const Profile profile = profile_at(index, plan_.profiles);
    return steered({generate(plan_.seed, index, profile, worker_.rules()), profile});
  };
  const Sequence& sequence = plan_.sequence ? plan_.sequence : random;
  if (plan_.programs) worker_.feed(sequence);
  while (has_budget()) {
    Worker::Stretch stretch;
    if (plan_.programs)
      stretch = worker_.run_stretch(result_.programs, *plan_.programs, has_runaway());
    result_.merge(stretch.passed);
    if (stretch.passed.programs > 0 && !stretch.verdict) continue;
    auto drawn = sequence(result_.programs);
    if (!drawn) break;
    Verdict verdict =
        stretch.verdict ? std::move(*stretch.verdict) : run_within_limits(drawn->program, false);
    conclude(*drawn, std::move(verdict));
  }
  for (Finding& finding : result_.findings) {
    if (finding.runs_away() && !plan_.patient) {
      finding = confirm(worker_, finding, minimise(worker_, finding));
    }
  }
  return std::move(result_);
}

bool Search::has_budget() const {
  return result_.findings.size() < most_findings && go_on_(result_) &&
         (!plan_.programs || result_.programs < *plan_.programs);
}

Drawn Search::steered(Drawn drawn) const {
  const bool knows = plan_.known && !plan_.known->entries().empty();
  if (!knows && runaways_.empty()) return drawn;
  Program program = knows ? plan_.known->steer(drawn.program, worker_.rules()) : drawn.program;
  drawn.steered = program != drawn.program;
  drawn.operations_lost = drawn.program.operations.size() - program.operations.size();
  drawn.program = steer_around(std::move(program), runaways_);
  return drawn;
}

Marks Search::take(Drawn& drawn) {
  Verdict verdict = run_within_limits(drawn.program, true);
  Marks marks = verdict.failure ? Marks{} : std::move(verdict.marks);
  conclude(drawn, std::move(verdict));
  return marks;
}

void Search::recognise(const Finding& finding) {
  patterns_[finding.law()].push_back(finding.program);
  if (finding.runs_away()) runaways_.push_back(finding.program);
}

bool Search::has_runaway() const {
  return !plan_.patient && std::ranges::any_of(result_.findings, &Finding::runs_away);
}

/// Takes out of the program what would go over a limit.
Verdict Search::run_within_limits(Program& program, bool marked) {
  for (int tries = 2; tries > 0; --tries) {
    try {
      if (marked) return worker_.run_marked(program);
      return has_runaway() ? worker_.run_hastily(program) : worker_.run(program);
    } catch (const LimitError&) {
      program = steer_around(std::move(program), worker_.rules(), {});
    }
  }
  return {};
}

void Search::conclude(const Drawn& drawn, Verdict verdict) {
  const bool ended_by_known_bug = !examine(drawn.program, std::move(verdict));
  result_.count(drawn, ended_by_known_bug);
}

/// A failure is never dismissed for looking like an earlier one. The program runs again without the
/// operations that earlier findings need, and whatever fails then is something else. False if a
/// known bug ended it.
bool Search::examine(Program program, Verdict verdict) {
  for (;; verdict = run_within_limits(program, false)) {
    result_.coverage.merge(verdict.coverage);
    if (!verdict.failure) return true;
    if (verdict.known) return false;

    const Finding found{program, *verdict.failure};
    if (found.runs_away() && !plan_.patient) {
      if (!has_runaway()) result_.findings.push_back(found);
      return true;
    }
    if (!is_explained(up_to_failure(program, found.failure), found.law())) {
      if (plan_.on_failure) plan_.on_failure(found);
      if (!investigate(found) || !has_budget()) return true;
    }
    for (const auto& [law, patterns] : patterns_) {
      program = steer_around(std::move(program), patterns);
    }
    if (program == found.program) return true;
  }
}

/// An undecided program counts too: shrinking could not get away from a pattern that it has.
bool Search::is_explained(const Program& program, Law law) {
  return std::ranges::any_of(patterns_[law], [&](const Program& pattern) {
    return look_for(pattern, program) != Containment::absent;
  });
}

/// False if the failure did not repeat.
bool Search::investigate(const Finding& found) {
  const auto& patterns = patterns_[found.law()];
  // Keeping clear of earlier findings stops a rare fault from sliding into a common one on the way
  // down. If the small result then still shrinks to one of them, it is another form of it.
  const Finding apart = minimise(worker_, found, patterns);
  const Finding shrunk = patterns.empty() ? apart : minimise(worker_, apart);
  if (is_explained(shrunk.program, found.law())) {
    recognise(apart);
    return true;
  }
  const Finding finding = confirm(worker_, found, shrunk);
  if (!finding.flaky) recognise(finding);
  keep(finding);
  return !finding.flaky;
}

void Search::keep(const Finding& finding) {
  auto& findings = result_.findings;
  const auto same_law = [&](const Finding& other) { return other.law() == finding.law(); };
  if (finding.flaky && std::ranges::any_of(findings, same_law)) return;
  std::erase_if(findings, [&](const Finding& earlier) {
    return same_law(earlier) && !earlier.runs_away() && contains(earlier.program, finding.program);
  });
  findings.push_back(finding);
  if (plan_.on_finding) plan_.on_finding(finding);
}

}  // namespace hookproof
