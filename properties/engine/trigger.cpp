#include "properties/engine/trigger.h"

#include <algorithm>
#include <sstream>
#include <stdexcept>
#include <string>

#include "model/line.h"
#include "model/oracle.h"
#include "model/reference.h"

namespace hookproof {
namespace {

/// Each costs another pass over the program. After that many, the rest is cut off.
constexpr std::size_t most_detours = 48;

using Condition = std::function<bool(const Moment&)>;
using ShapeTest = std::function<bool(const Shape&)>;

[[noreturn]] void reject_word(const char* what, std::string_view word, const std::string& choices) {
  throw std::invalid_argument(std::string("unknown ") + what + " " + quoted(word) + "; expected " +
                              choices);
}

ShapeTest parse_flag(std::string_view word) {
  if (is_keyword(word, "any")) return [](const Shape&) { return true; };
  if (is_keyword(word, "second")) return [](const Shape& shape) { return shape.second; };
  if (is_keyword(word, "around")) return [](const Shape& s) { return s.around != Around::none; };
  for (const Flag& flag : flags) {
    if (is_keyword(word, feature_name(flag.feature))) {
      return [flag](const Shape& shape) { return shape.*flag.member; };
    }
  }
  reject_word("condition", word,
              "a hook's flag, throws, removed, late, in:POINT, or next:, previous:, newer:, older: "
              "or other: "
              "with a flag, any or foreign");
}

Condition parse_neighbour(std::string_view relation, std::string_view word) {
  constexpr std::array<std::string_view, 5> relations{"next", "previous", "newer", "older",
                                                      "other"};
  const auto index = index_of(relation, relations);
  if (!index) reject_word("relation", relation, "in, " + joined(relations));
  const bool foreign = is_keyword(word, "foreign");
  return [foreign, name = relations[*index],
          test = parse_flag(foreign ? "any" : word)](const Moment& moment) {
    const auto related = [&](const Shape& s) {
      return (s.second != moment.shape.second) == foreign;
    };
    const auto wanted = [&](const Shape& shape) { return related(shape) && test(shape); };
    if (name == "next" || name == "previous") {
      const auto& side = name == "next" ? moment.newer : moment.older;
      const auto nearest = foreign ? side.begin() : std::find_if(side.begin(), side.end(), related);
      return nearest != side.end() && wanted(*nearest);
    }
    return (name != "older" && std::any_of(moment.newer.begin(), moment.newer.end(), wanted)) ||
           (name != "newer" && std::any_of(moment.older.begin(), moment.older.end(), wanted));
  };
}

Condition parse_condition(std::string_view word) {
  if (word.starts_with('!')) {
    return [inner = parse_condition(word.substr(1))](const Moment& m) { return !inner(m); };
  }
  if (is_keyword(word, "throws")) return &Moment::throws;
  if (is_keyword(word, "removed")) return &Moment::removed;
  if (is_keyword(word, "late")) return &Moment::late;
  const std::size_t colon = word.find(':');
  if (colon == std::string_view::npos) {
    return [test = parse_flag(word)](const Moment& moment) { return test(moment.shape); };
  }
  const auto rest = word.substr(colon + 1);
  if (!is_keyword(word.substr(0, colon), "in")) return parse_neighbour(word.substr(0, colon), rest);
  const auto points = std::span(point_names).first(point_names.size() - 1);
  const auto index = index_of(rest, points);
  if (!index) reject_word("point", rest, joined(points));
  return [point = static_cast<Point>(*index)](const Moment& moment) {
    return std::find(moment.inside.begin(), moment.inside.end(), point) != moment.inside.end();
  };
}

/// `first` is the word that has been taken from `words`.
Trigger parse_statement_trigger(const std::string& first, std::istream& words) {
  Trigger trigger{.form = find_form(first)};
  std::string word;
  if (!trigger.form && words >> word) trigger.form = find_form(first + " " + word);
  if (!trigger.form) reject_word("moment", first, joined(verb_names) + " or a line's keyword");
  while (words >> word) {
    const bool wanted = !word.starts_with('!');
    if (!wanted) word.erase(0, 1);
    if (!is_tag(forms()[*trigger.form].family, word)) {
      reject_word("condition", word, "a word of such a line, or a state that the manual lists");
    }
    trigger.tags.emplace_back(word, wanted);
  }
  return trigger;
}

/// The step that first meets a trigger or a limit, and the operation to blame.
using Obstacle = std::optional<std::pair<std::size_t, OperationId>>;

Obstacle first_obstacle_in_plans(const Program& program, const Rules& rules,
                                 std::span<const Trigger> triggers) {
  const auto oracle = make_oracle(program, rules);
  for (OperationId step = 0; step < program.operations.size(); ++step) {
    const Operation& line = program.operations[step];
    try {
      const Plan plan = oracle->plan(line);
      if (plan.operation && first_met(triggers, line, plan.tags)) return std::pair(step, step);
    } catch (const LimitError&) {
      return std::pair(step, step);
    }
  }
  return std::nullopt;
}

Obstacle first_obstacle(const Program& program, const Rules& rules,
                        std::span<const Trigger> triggers) {
  if (program.family() != Family::hooks) return first_obstacle_in_plans(program, rules, triggers);
  std::optional<OperationId> cause;
  Reference reference(program.modules, rules, watch(triggers, [&](auto&, const Moment& moment) {
                        if (!cause) cause = moment.cause;
                      }));
  for (std::size_t step = 0; step < program.operations.size(); ++step) {
    try {
      reference.apply(program.operations[step]);
    } catch (const LimitError&) {
      cause = static_cast<OperationId>(step);
    }
    if (cause) return std::pair(step, *cause);
    // A guess. If it is wrong, the runner still notices a trigger that is met.
    for (const Doubt& doubt : reference.script().doubts) reference.settle(doubt, true);
  }
  return std::nullopt;
}

}  // namespace

bool Trigger::matches(const Moment& moment) const {
  return !form && moment.verb == verb &&
         std::all_of(conditions.begin(), conditions.end(),
                     [&](const auto& holds) { return holds(moment); });
}

Trigger parse_trigger(std::string_view text) {
  std::istringstream words{std::string(text)};
  std::string word;
  words >> word;
  const auto verb = index_of(word, verb_names);
  if (!verb) return parse_statement_trigger(word, words);
  Trigger trigger{static_cast<Verb>(*verb)};
  while (words >> word) {
    if (word.starts_with("!!")) reject_word("condition", word, "one '!' at most");
    trigger.conditions.push_back(parse_condition(word));
  }
  return trigger;
}

const Trigger* first_met(std::span<const Trigger> triggers, const Operation& line,
                         const Vocabulary& tags) {
  const auto holds = [&](const auto& tag) { return tags.contains(tag.first) == tag.second; };
  const auto met = std::find_if(triggers.begin(), triggers.end(), [&](const Trigger& trigger) {
    return trigger.form == line.as<Statement>()->index &&
           std::all_of(trigger.tags.begin(), trigger.tags.end(), holds);
  });
  return met == triggers.end() ? nullptr : &*met;
}

Observer watch(std::span<const Trigger> triggers,
               std::function<void(const Trigger&, const Moment&)> on_match) {
  Observer observer{{}, [triggers, tell = std::move(on_match)](const Moment& moment) {
                      for (const Trigger& trigger : triggers) {
                        if (trigger.matches(moment)) return tell(trigger, moment);
                      }
                    }};
  for (const Trigger& trigger : triggers) {
    if (!trigger.form) observer.verbs.set(static_cast<std::size_t>(trigger.verb));
  }
  return observer;
}

Program steer_around(Program program, const Rules& rules, std::span<const Trigger> triggers) {
  for (std::size_t detours = 0;; ++detours) {
    const auto obstacle = first_obstacle(program, rules, triggers);
    if (!obstacle) return program;
    if (detours == most_detours) {
      auto& operations = program.operations;
      operations.erase(operations.begin() + static_cast<std::ptrdiff_t>(obstacle->first),
                       operations.end());
      return program;
    }
    program.erase(obstacle->second);
  }
}

}  // namespace hookproof
