#include "model/oracles/oracle.h"

#include <algorithm>

#include "model/program/limits.h"

namespace hookproof {
namespace {

struct Tags {
  /// Those that go before the words of another line.
  Vocabulary prefixes;
  Vocabulary states;
};

const Tags& tags_of(Family family) {
  static const std::array<Tags, family_names.size()> all{{
      {},
      {{"with:", "untried:", "under:", "after:"}, {"used", "tied", "tied-twice", "shared"}},
      {{},
       {"moved", "stale", "viewed", "watched-view", "leaf", "packing", "nested", "removes-itself",
        "bypassed", "outdated", "rewatched"}},
      {{"with:", "in:", "late:", "before:"},
       {"compiled", "used", "read", "read-before-condition", "read-before-break", "outlives-break",
        "reads-branch-result", "reads-outer-branch", "summed-outside", "computes", "displaced",
        "avoidable", "traced-bare"}},
  }};
  return all[static_cast<std::size_t>(family)];
}

}  // namespace

std::string_view Difference::kind() const {
  const Observation* either = actual ? actual : expected;
  return either ? std::string_view(either->kind) : "";
}

std::string Difference::topic() const {
  const Observation& observation = actual ? *actual : *expected;
  return "the " + observation.kind + (observation.about.empty() ? "" : " " + observation.about);
}

std::string Difference::plainly() const {
  if (!expected && !actual) {
    if (outcome == Outcome::refused) return "the line was refused";
    return outcome == Outcome::failed ? "the program's exception came from where none was due"
                                      : "the line went through, and should not have";
  }
  if (!actual) return topic() + " is missing";
  if (!expected) return topic() + " was " + actual->value + ", where there should be none";
  return topic() + " was " + actual->value + " instead of " + expected->value;
}

void Oracle::count_line() {
  if (++lines_ <= limits::lines) return;
  throw LimitError("over the limit of " + std::to_string(limits::lines) + " lines of this family");
}

std::unique_ptr<Oracle> make_oracle(const Program& program, const Rules& rules) {
  switch (program.family()) {
    case Family::autograd: return make_autograd_oracle(program, rules);
    case Family::compile: return make_compile_oracle(program, rules);
    default: return make_stock_oracle(program, rules);
  }
}

const Observation* counterpart(const Observation& observation, const Observations& others) {
  const auto found = std::find_if(others.begin(), others.end(), [&](const Observation& other) {
    return other.kind == observation.kind && other.about == observation.about;
  });
  return found == others.end() ? nullptr : &*found;
}

std::optional<Difference> first_difference(const Step& expected, const Step& actual) {
  for (const Observation& observation : actual.observations) {
    const Observation* due = counterpart(observation, expected.observations);
    if (!due || *due != observation) return Difference{due, &observation, actual.outcome};
  }
  if (expected.outcome != actual.outcome) return Difference{.outcome = actual.outcome};
  for (const Observation& due : expected.observations) {
    if (!counterpart(due, actual.observations)) return Difference{&due, nullptr, actual.outcome};
  }
  return std::nullopt;
}

void add_tags(const Statement& statement, std::string_view prefix, Vocabulary& tags) {
  const auto add = [&](std::string_view word) { tags.insert(std::string(prefix).append(word)); };
  const Syntax& syntax = statement.syntax();
  add(syntax.keyword.substr(syntax.keyword.find(' ') + 1));
  for (std::size_t i = 0; i < syntax.slots.size(); ++i) {
    const Slot& slot = syntax.slots[i];
    if (statement.words[i] != slot.default_word()) add(slot.name);
    if (!slot.choices.empty()) add(std::string(slot.name) + "=" + statement.words[i]);
  }
}

bool is_tag(Family family, std::string_view tag) {
  const auto& [prefixes, states] = tags_of(family);
  if (const auto prefix = tag.substr(0, tag.find(':') + 1); prefixes.contains(prefix)) {
    tag.remove_prefix(prefix.size());
  } else if (states.contains(tag)) {
    return true;
  }
  Vocabulary words;
  for (const Syntax& syntax : syntaxes()) {
    if (syntax.family != family) continue;
    add_tags(Statement(syntax.keyword), "", words);
    for (const Slot& slot : syntax.slots) {
      words.emplace(slot.name);
      for (const auto choice : slot.choices)
        words.insert(std::string(slot.name).append("=").append(choice));
    }
  }
  return words.contains(tag);
}

}  // namespace hookproof
