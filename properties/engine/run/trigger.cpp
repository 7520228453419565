#include "properties/engine/run/trigger.h"

#include <algorithm>
#include <charconv>
#include <sstream>
#include <stdexcept>
#include <string>

#include "model/oracles/oracle.h"
#include "model/text/line.h"

namespace hookproof {
namespace {

using Condition = std::function<bool(const HookAction&)>;
using SpecTest = std::function<bool(const HookSpec&)>;

[[noreturn]] void reject_word(const char* what, std::string_view word, const std::string& choices) {
  throw std::invalid_argument(std::string("unknown ") + what + " " + quoted(word) + "; expected " +
                              choices);
}

SpecTest parse_flag(std::string_view word) {
  if (is_keyword(word, "any")) return [](const HookSpec&) { return true; };
  if (is_keyword(word, "second")) return [](const HookSpec& spec) { return spec.second; };
  if (is_keyword(word, "around")) return [](const HookSpec& s) { return s.around != Around::none; };
  for (const Flag& flag : flags) {
    if (is_keyword(word, feature_name(flag.feature))) {
      return [flag](const HookSpec& spec) { return spec.*flag.member; };
    }
  }
  reject_word("condition", word,
              "a hook's flag, throws, removed, late, overtaken, levels>N, copied, replaced, "
              "in:POINT, under:POINT, or next:, "
              "previous:, newer:, older: or other: with a flag, any or foreign");
}

Condition parse_neighbour(std::string_view relation, std::string_view word) {
  constexpr std::array<std::string_view, 5> relations{"next", "previous", "newer", "older",
                                                      "other"};
  const auto index = index_of(relation, relations);
  if (!index) reject_word("relation", relation, "in, under, " + joined(relations));
  const bool foreign = is_keyword(word, "foreign");
  return [foreign, name = relations[*index],
          test = parse_flag(foreign ? "any" : word)](const HookAction& action) {
    const auto related = [&](const HookSpec& s) {
      return (s.second != action.spec.second) == foreign;
    };
    const auto wanted = [&](const HookSpec& spec) { return related(spec) && test(spec); };
    const auto [older, newer] = action.neighbours();
    if (name == "next" || name == "previous") {
      const auto& side = name == "next" ? newer : older;
      const auto nearest = foreign ? side.begin() : std::ranges::find_if(side, related);
      return nearest != side.end() && wanted(*nearest);
    }
    return (name != "older" && std::ranges::any_of(newer, wanted)) ||
           (name != "newer" && std::ranges::any_of(older, wanted));
  };
}

Condition parse_condition(std::string_view word) {
  if (word.starts_with('!')) {
    return [inner = parse_condition(word.substr(1))](const HookAction& m) { return !inner(m); };
  }
  if (is_keyword(word, "throws")) return &HookAction::throws;
  if (is_keyword(word, "removed")) return &HookAction::removed;
  if (is_keyword(word, "late")) return &HookAction::late;
  if (is_keyword(word, "overtaken")) return &HookAction::overtaken;
  if (constexpr std::string_view key = "levels>"; word.starts_with(key)) {
    std::size_t most = 0;
    const char* end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data() + key.size(), end, most);
    if (error != std::errc() || stop != end) reject_word("condition", word, "levels>NUMBER");
    return [most](const HookAction& action) { return action.levels > most; };
  }
  if (is_keyword(word, "copied")) return &HookAction::copied;
  if (is_keyword(word, "replaced")) return &HookAction::replaced;
  const std::size_t colon = word.find(':');
  if (colon == std::string_view::npos) {
    return [test = parse_flag(word)](const HookAction& action) { return test(action.spec); };
  }
  const auto rest = word.substr(colon + 1);
  const auto relation = word.substr(0, colon);
  const bool under = is_keyword(relation, "under");
  if (!under && !is_keyword(relation, "in")) return parse_neighbour(relation, rest);
  const auto points = std::span(point_names).first(point_names.size() - 1);
  const auto index = index_of(rest, points);
  if (!index) reject_word("point", rest, joined(points));
  return [under, point = static_cast<Point>(*index)](const HookAction& action) {
    return std::ranges::count(under ? action.under : action.inside, point) > 0;
  };
}

/// `first` is the trigger's first word, and `words` holds the rest.
Trigger parse_statement_trigger(const std::string& first, std::istream& words, bool of_network) {
  Trigger trigger{.syntax = find_syntax(first, of_network)};
  std::string word;
  if (!trigger.syntax && of_network) reject_word("action", first, "a keyword of a network's lines");
  if (!trigger.syntax)
    reject_word("action", first, joined(action_kind_names) + " or a line's keyword");
  while (words >> word) {
    const bool wanted = !word.starts_with('!');
    if (!wanted) word.erase(0, 1);
    if (!is_tag(syntaxes()[*trigger.syntax].family, word)) {
      reject_word("condition", word, "a word of such a line, or a state that the manual lists");
    }
    trigger.tags.emplace_back(word, wanted);
  }
  return trigger;
}

}  // namespace

bool Trigger::matches(const HookAction& action) const {
  const auto holds = [&](const Condition& condition) { return condition(action); };
  return !syntax && action.kind == kind && std::ranges::all_of(conditions, holds);
}

bool Trigger::holds_for_a_loop(const Statement& line) const {
  return (line.is(NetworkLine::forward) || line.has("steps")) &&
         syntax == find_syntax("train", true);
}

bool Trigger::matches(const Operation& line, const Words& its_tags) const {
  const auto holds = [&](const auto& tag) { return its_tags.contains(tag.first) == tag.second; };
  const Statement& statement = *line.as<Statement>();
  // A `cycle` enables and disables its toggle.
  const bool is_cycled =
      statement.is(NetworkLine::cycle) && syntax &&
      (syntax == find_syntax("enable", true) || syntax == find_syntax("disable", true));
  const bool is_repeated = statement.is(NetworkLine::repeat) && !statement.has("steps") &&
                           syntax == find_syntax("run", true);
  return (syntax == statement.index || is_cycled || is_repeated || holds_for_a_loop(statement)) &&
         std::ranges::all_of(tags, holds);
}

Trigger parse_trigger(std::string_view text, bool of_network) {
  std::istringstream words{std::string(text)};
  std::string word;
  words >> word;
  const auto kind = index_of(word, action_kind_names);
  if (!kind || of_network) return parse_statement_trigger(word, words, of_network);
  Trigger trigger{static_cast<ActionKind>(*kind)};
  while (words >> word) {
    if (word.starts_with("!!")) reject_word("condition", word, "one '!' at most");
    trigger.conditions.push_back(parse_condition(word));
  }
  return trigger;
}

Trigger parse_excuse(std::string_view text, bool of_network) {
  constexpr std::string_view key = " fact:";
  const std::size_t observation = text.rfind(key);
  Trigger trigger = parse_trigger(text.substr(0, observation), of_network);
  trigger.excuses = true;
  if (observation != std::string_view::npos)
    trigger.observation = text.substr(observation + key.size());
  constexpr std::array omissible{ActionKind::detach, ActionKind::unwind, ActionKind::nograd,
                                 ActionKind::leave};
  const bool fits =
      trigger.syntax
          ? !trigger.observation.empty() && trigger.observation.find(' ') == std::string::npos
          : trigger.observation.empty() && std::ranges::count(omissible, trigger.kind) > 0;
  if (fits) return trigger;
  throw std::invalid_argument(
      "an excuse begins with detach, unwind, nograd or leave, or else with a line's keyword and "
      "then ends in fact:KIND");
}

Observer watch(std::span<const Trigger> triggers,
               std::function<bool(const Trigger&, const HookAction&)> on_match) {
  Observer observer{{}, [triggers, tell = std::move(on_match)](const HookAction& action) {
                      bool left_out = false;
                      for (const Trigger& trigger : triggers) {
                        if (trigger.matches(action) && tell(trigger, action)) left_out = true;
                      }
                      return left_out;
                    }};
  for (const Trigger& trigger : triggers) {
    if (!trigger.syntax) observer.kinds.set(static_cast<std::size_t>(trigger.kind));
  }
  return observer;
}

}  // namespace hookproof
