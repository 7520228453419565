// Says which of a library's functions are most likely at fault in a finding.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "properties/engine/search/finding.h"
#include "properties/engine/subject/locatable.h"

namespace hookproof {

/// Returns supported programs that differ little from this one, the closest first. They leave out a
/// line or a flag, or use another choice, call, toggle or network. None is the program itself, and
/// none comes twice.
std::vector<Program> neighbours_of(const Program& program, const Rules& rules);

/// Runs a finding's program and its neighbours, and has the library compare the lines that they
/// execute. It remembers the runs, because the findings of one search have many neighbours in
/// common.
class SuspectSearch {
 public:
  SuspectSearch(const Library& library, std::vector<std::string> earlier_folders)
      : library_(dynamic_cast<const Locatable*>(&library)),
        earlier_folders_(std::move(earlier_folders)) {}

  /// Returns none if the library cannot record its lines, or the worker is told to stop. Each of
  /// the `most_neighbours` costs a run, unless it has run before.
  Ranking suspects_of(Worker& worker, const Finding& finding, std::size_t most_neighbours);

 private:
  const Verdict& verdict_on(Worker& worker, const Program& program);

  const Locatable* library_;
  std::vector<std::string> earlier_folders_;
  /// The key is the program's text.
  std::map<std::string, Verdict> verdicts_;
  /// Spent on running neighbours so far.
  double seconds_ = 0;
  /// A finding's own program could not be run in time, so no other is tried.
  bool has_given_up_ = false;
};

}  // namespace hookproof
