#include "properties/engine/search/finding.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "model/text/format.h"
#include "properties/engine/shrink/pattern.h"

namespace hookproof {
namespace {

/// Returns what a program of probe hooks needs, apart from the lines and flags that any program has
/// or that only show damage. Examples are `remove`, `around`, and an exception in a detach.
Words ingredients_of(const Program& program) {
  Words found;
  for_each_operation(program, [&](const Operation& operation, OperationId) {
    const Add* add = operation.as<Add>();
    if (!add) {
      if (!operation.is_read_only() && !operation.as<Call>()) found.emplace(operation.keyword());
      for (const auto& scope : operation.nested)
        found.insert(std::string(scope.operation.keyword()) + " scope");
      return;
    }
    for (const Flag& flag : flags) {
      const bool only_shows = flag.feature == Feature::pre || flag.feature == Feature::post;
      if (add->spec.*flag.member && !only_shows) found.emplace(feature_name(flag.feature));
    }
    if (add->spec.around != Around::none) found.emplace("around");
    for (const Point point : throwing_points) {
      if (add->spec.throws_at(point)) found.insert("acts in " + std::string(point_name(point)));
    }
    for (const auto& reaction : operation.nested)
      found.insert("acts in " + std::string(point_name(reaction.point)));
  });
  return found;
}

/// With only a keyword or two, such as `remove`, two programs need have little in common.
bool needs_all_that(const Finding& shorter, const Finding& later) {
  const Words needed = ingredients_of(shorter.program);
  const auto is_keyword = [](const std::string& word) {
    return std::ranges::count(operation_keywords, word) > 0 || word == "state";
  };
  return !std::ranges::all_of(needed, is_keyword) &&
         std::ranges::includes(ingredients_of(later.program), needed);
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

/// Returns a network's program without its calls and inspections. A `cycle` is
/// written out.
Program edits_in(const Program& program) {
  Program edits;
  for (const Operation& line : program.operations) {
    const Statement& statement = *line.as<Statement>();
    if (statement.is(NetworkLine::cycle)) {
      for (const char* keyword : {"enable", "disable"})
        edits.operations.emplace_back(0, network_line(keyword, {statement["toggle"]}));
    } else if (!line.is_read_only()) {
      edits.operations.push_back(line);
    }
  }
  return edits;
}

/// Whether the later program makes the shorter one's edits, and otherwise only trains.
bool only_trains_beside(const Program& later, const Program& shorter) {
  Program edits = edits_in(later);
  const auto trains = [](const Operation& line) {
    using enum NetworkLine;
    const std::array loop{forward, backward, clip, step, clear, resume};
    return std::ranges::count(loop, line.as<Statement>()->kind()) > 0;
  };
  return std::erase_if(edits.operations, trains) > 0 && edits == edits_in(shorter);
}

bool make_the_same_edits(const Finding& one, const Finding& other) {
  return one.program.family() == Family::network && other.program.family() == Family::network &&
         edits_in(one.program) == edits_in(other.program);
}

/// Returns the `enable` line of each toggle, in the order in which they first come.
std::vector<Statement> enables_in(const Program& program) {
  std::vector<Statement> lines;
  for (const Operation& operation : program.operations) {
    const Statement& line = *operation.as<Statement>();
    const auto is_of_it = [&](const Statement& other) { return other["toggle"] == line["toggle"]; };
    if (line.has("toggle") && std::ranges::none_of(lines, is_of_it)) lines.push_back(line);
  }
  return lines;
}

/// Whether the programs enable the same toggles, or forms of the same features, in the same order.
/// Toggles whose only common kind is their registry may be quite different features.
bool enable_alike(const Program& one, const Program& other, const Rules& rules,
                  bool ignores_options) {
  const auto is_alike = [&](const Statement& a, const Statement& b) {
    if (!ignores_options && a["options"] != b["options"]) return false;
    if (a["toggle"] == b["toggle"]) return true;
    const Words& kinds = rules.network_of(one)->toggle(a["toggle"])->kinds;
    const auto is_shared = [&](const std::string& kind) { return kinds.contains(kind); };
    return std::ranges::count_if(rules.network_of(other)->toggle(b["toggle"])->kinds, is_shared) >
           1;
  };
  return std::ranges::equal(enables_in(one), enables_in(other), is_alike);
}

/// Whether the program has the pattern's lines, and gives its toggles the very same options.
bool only_adds_lines_to(const Program& program, const Program& pattern) {
  const std::vector<Statement> enables = enables_in(program);
  return contains(program, pattern) &&
         std::ranges::all_of(enables_in(pattern), [&](const Statement& wanted) {
           return std::ranges::any_of(enables, [&](const Statement& line) {
             return line["toggle"] == wanted["toggle"] && line["options"] == wanted["options"];
           });
         });
}

/// If one toggle breaks another, it usually does so for one reason, however that shows. The other
/// order has its own. A toggle that fails alone may have several, so its failures must be alike.
bool belong_together(const Finding& shorter, const Finding& later, const Rules& rules) {
  const bool is_pair = enables_in(shorter.program).size() > 1;
  if (is_pair && enable_alike(shorter.program, later.program, rules, false)) return true;
  if (show_the_same_edits(shorter, later) && shorter.program.network == later.program.network)
    return true;
  // What is wrong in a call is wrong in a step too.
  if (shorter.failure.severity() == later.failure.severity() &&
      only_trains_beside(later.program, shorter.program))
    return true;
  // A hook that is left behind shows in an inspection, and as a leak in a cycle.
  const auto leaves_hooks = [](const Finding& f) {
    return f.failure.wrong_kind().ends_with("hooks");
  };
  if (leaves_hooks(shorter) && leaves_hooks(later) && make_the_same_edits(shorter, later))
    return true;
  if (only_adds_lines_to(later.program, shorter.program)) return true;
  if (!shorter.fails_like(later, Strictness::cause)) return false;
  const Program edits = edits_in(shorter.program);
  return enable_alike(shorter.program, later.program, rules, is_pair) ||
         (edits.operations.size() > 1 && contains(edits_in(later.program), edits));
}

using Group = std::vector<Finding>;

/// Returns the groups that the finding belongs to. Only a network's finding may join several.
std::vector<std::size_t> homes_of(const Finding& finding, const std::vector<Group>& groups,
                                  const Rules& rules) {
  const Family family = finding.program.family();
  const auto where = [&](const auto& is_related) {
    std::vector<std::size_t> found;
    for (std::size_t i = 0; i < groups.size() && !finding.flaky; ++i) {
      const Finding& first = groups[i].front();
      if (!first.flaky && first.program.family() == family && is_related(groups[i]))
        found.push_back(i);
    }
    return found;
  };
  if (family == Family::network) {
    return where([&](const Group& group) {
      return std::ranges::any_of(
          group, [&](const Finding& other) { return belong_together(other, finding, rules); });
    });
  }
  auto homes = where(
      [&](const Group& g) { return contains(finding.program, damage_in(g.front().program)); });
  if (homes.empty() && family == Family::hooks)
    homes = where([&](const Group& g) { return needs_all_that(g.front(), finding); });
  if (homes.empty())
    homes =
        where([&](const Group& g) { return g.front().fails_like(finding, Strictness::symptom); });
  homes.resize(std::min<std::size_t>(homes.size(), 1));
  return homes;
}

}  // namespace

bool show_the_same_edits(const Finding& one, const Finding& other) {
  const auto ends_in_a_call = [](const Finding& finding) {
    const std::string_view last = finding.program.operations.back().keyword();
    return last == "run" || last == "train";
  };
  return make_the_same_edits(one, other) &&
         (one.law() == other.law() || (ends_in_a_call(one) && ends_in_a_call(other) &&
                                       one.law() != Law::release && other.law() != Law::release));
}

std::vector<std::vector<Finding>> group_findings(std::vector<Finding> findings,
                                                 const Rules& rules) {
  std::ranges::stable_sort(findings, {}, [](const Finding& finding) {
    return std::pair(finding.program.operations.size(), format(finding.program).size());
  });
  std::vector<Group> groups;
  for (Finding& finding : findings) {
    const std::vector<std::size_t> homes = homes_of(finding, groups, rules);
    for (std::size_t i = homes.size(); i-- > 1;) {
      std::ranges::move(groups[homes[i]], std::back_inserter(groups[homes.front()]));
      groups.erase(groups.begin() + static_cast<std::ptrdiff_t>(homes[i]));
    }
    (homes.empty() ? groups.emplace_back() : groups[homes.front()]).push_back(std::move(finding));
  }
  for (Group& group : groups)
    std::ranges::stable_sort(group, {}, [](const Finding& f) { return f.failure.severity(); });
  std::ranges::stable_sort(groups, {}, [](const Group& group) {
    return std::tuple(group.front().flaky, group.front().failure.severity(), group.front().law());
  });
  return groups;
}

}  // namespace hookproof
