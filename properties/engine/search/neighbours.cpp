// Programs that differ little from a finding's, for comparing what each of them executes.
#include <algorithm>
#include <utility>

#include "properties/engine/generate/profile.h"
#include "properties/engine/search/suspects.h"
#include "properties/engine/shrink/rewrite.h"

namespace hookproof {
namespace {

using Programs = std::vector<Program>;

Programs with_less(const Program& program) {
  Programs found;
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    found.push_back(without_operations(program, i, 1));
    for (const Operation& simpler : simpler_operations(program.operations[i]))
      found.emplace_back(program).operations[i] = simpler;
  }
  return found;
}

/// Returns the program with another word in that slot of each line that has `word` there.
Program replacing(Program program, std::string_view slot, const std::string& word,
                  const std::string& other) {
  for (Operation& operation : program.operations) {
    Statement& line = *operation.as<Statement>();
    if (line[slot] != word) continue;
    line.set(slot, other);
    if (slot == "toggle" && line.has("options")) line.set("options", "");
  }
  return program;
}

Programs with_other_choices(const Program& program, const NetworkInfo& network) {
  Programs found;
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    const Statement& line = *program.operations[i].as<Statement>();
    if (!line.is(NetworkLine::enable)) continue;
    for (const auto& [name, choices] : network.toggle(line["toggle"])->options) {
      for (const std::string& choice : choices) {
        found.emplace_back(program).operations[i].as<Statement>()->set(
            "options", with_option(line["options"], name, choice == choices.front() ? "" : choice));
      }
    }
  }
  return found;
}

/// The toggles of the same kind come first, because they share most of their code.
Programs with_other_toggles(const Program& program, const NetworkInfo& network) {
  std::vector<std::pair<std::ptrdiff_t, Program>> found;
  for (const Operation& operation : program.operations) {
    const ToggleInfo* own = network.toggle((*operation.as<Statement>())["toggle"]);
    if (!own) continue;
    for (const ToggleInfo& other : network.toggles) {
      const auto is_shared = [&](const std::string& kind) { return own->kinds.contains(kind); };
      found.emplace_back(-std::ranges::count_if(other.kinds, is_shared),
                         replacing(program, "toggle", own->name, other.name));
    }
  }
  std::ranges::stable_sort(found, {}, [](const auto& each) { return each.first; });
  Programs programs;
  for (auto& each : found) programs.push_back(std::move(each.second));
  return programs;
}

Programs with_other_calls(const Program& program, const NetworkInfo& network) {
  Programs found;
  const std::string& last = (*program.operations.back().as<Statement>())["call"];
  for (const CallInfo& call : network.calls) {
    if (!last.empty()) found.push_back(replacing(program, "call", last, call.name));
  }
  return found;
}

Programs on_other_networks(const Program& program, const Rules& rules) {
  Programs found;
  const NetworkInfo& own = *rules.network_of(program);
  for (const NetworkInfo& other : rules.networks()) {
    Program& moved = found.emplace_back(program);
    moved.network = other.name;
    for (const CallInfo& call : own.calls) {
      if (!other.call(call.name))
        moved = replacing(std::move(moved), "call", call.name, other.calls.front().name);
    }
  }
  return found;
}

}  // namespace

std::vector<Program> neighbours_of(const Program& program, const Rules& rules) {
  std::vector<Programs> kinds{with_less(program)};
  if (const NetworkInfo* network = rules.network_of(program)) {
    kinds.insert(kinds.end(),
                 {with_other_choices(program, *network), with_other_toggles(program, *network),
                  with_other_calls(program, *network), on_other_networks(program, rules)});
  }
  // The kinds take turns, so that a caller who stops early has some of each.
  Programs found;
  std::vector<std::size_t> taken(kinds.size());
  for (std::size_t before = 1; std::exchange(before, found.size()) != found.size();) {
    for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
      while (taken[kind] < kinds[kind].size()) {
        Program& next = kinds[kind][taken[kind]++];
        if (next.operations.empty() || next == program || std::ranges::count(found, next) > 0 ||
            !is_well_formed(next) || !supports(rules, next)) {
          continue;
        }
        found.push_back(std::move(next));
        break;
      }
    }
  }
  return found;
}

}  // namespace hookproof
