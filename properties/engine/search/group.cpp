#include "properties/engine/search/finding.h"

#include <algorithm>
#include <string_view>
#include <tuple>
#include <utility>

#include "model/text/format.h"
#include "properties/engine/shrink/pattern.h"

namespace hookproof {
namespace {

auto symptom_of(const Finding& finding) {
  const Failure& failure = finding.failure;
  const std::string_view message = finding.failure.actual.message;
  return std::tuple(failure.law, failure.symptom, failure.actual_event.kind,
                    failure.actual_count > failure.expected_count,
                    message.substr(0, message.find('\n')),
                    std::string_view(finding.failure.phrase));
}

/// Drops a last call or listing, which only shows the damage. Another finding may show the same
/// damage in another way. A very short program keeps it, or it would be contained in almost any
/// other.
Program damage_in(Program program) {
  auto& operations = program.operations;
  if (operations.size() > 3 && (operations.back().as<Call>() || operations.back().as<List>()) &&
      operations.back().nested.empty()) {
    operations.pop_back();
  }
  return program;
}

/// Returns a network's program without its calls and inspections. A `cycle` is written out.
Program edits_in(const Program& program) {
  Program edits;
  for (const Operation& line : program.operations) {
    const Statement& statement = *line.as<Statement>();
    if (statement.is("cycle")) {
      for (const char* keyword : {"enable", "disable"})
        edits.operations.emplace_back(0, network_line(keyword, {statement["toggle"]}));
    } else if (!line.is_read_only()) {
      edits.operations.push_back(line);
    }
  }
  return edits;
}

bool make_the_same_edits(const Finding& one, const Finding& other) {
  return one.program.family() == Family::network && other.program.family() == Family::network &&
         edits_in(one.program) == edits_in(other.program);
}

/// Whether `later` only goes on from the edits of `shorter`, and breaks the same law.
bool goes_on_from(const Finding& shorter, const Finding& later) {
  if (shorter.program.family() != Family::network || later.program.family() != Family::network)
    return false;
  const Program edits = edits_in(shorter.program);
  return shorter.law() == later.law() && edits.operations.size() > 1 &&
         contains(edits_in(later.program), edits);
}

}  // namespace

bool have_one_cause(const Finding& one, const Finding& other) {
  const auto ends_in_a_call = [](const Finding& finding) {
    const std::string_view last = finding.program.operations.back().keyword();
    return last == "run" || last == "train";
  };
  return make_the_same_edits(one, other) &&
         (one.law() == other.law() || (ends_in_a_call(one) && ends_in_a_call(other) &&
                                       one.law() != Law::release && other.law() != Law::release));
}

std::vector<std::vector<Finding>> group_findings(std::vector<Finding> findings) {
  const auto size = [](const Finding& finding) {
    return std::pair(finding.program.operations.size(), format(finding.program).size());
  };
  std::stable_sort(findings.begin(), findings.end(),
                   [&](const Finding& a, const Finding& b) { return size(a) < size(b); });
  std::vector<std::vector<Finding>> groups;
  for (Finding& finding : findings) {
    const auto first_where = [&](const auto& related) {
      return std::find_if(groups.begin(), groups.end(), [&](const auto& group) {
        return !finding.flaky && !group.front().flaky && related(group.front());
      });
    };
    auto home = first_where([&](const Finding& f) {
      return contains(finding.program, damage_in(f.program)) || make_the_same_edits(f, finding) ||
             goes_on_from(f, finding);
    });
    if (home == groups.end()) {
      home = first_where([&](const Finding& f) { return symptom_of(f) == symptom_of(finding); });
    }
    (home == groups.end() ? groups.emplace_back() : *home).push_back(std::move(finding));
  }
  std::stable_sort(groups.begin(), groups.end(), [](const auto& a, const auto& b) {
    return std::pair(a.front().flaky, a.front().law()) <
           std::pair(b.front().flaky, b.front().law());
  });
  return groups;
}

}  // namespace hookproof
