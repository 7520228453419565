#include "properties/engine/trigger.h"

#include <algorithm>
#include <charconv>
#include <sstream>
#include <stdexcept>
#include <string>

#include "model/line.h"
#include "model/oracle.h"

namespace hookproof {
namespace {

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
          test = parse_flag(foreign ? "any" : word)](const Moment& moment) {
    const auto related = [&](const Shape& s) {
      return (s.second != moment.shape.second) == foreign;
    };
    const auto wanted = [&](const Shape& shape) { return related(shape) && test(shape); };
    const auto [older, newer] = moment.neighbours();
    if (name == "next" || name == "previous") {
      const auto& side = name == "next" ? newer : older;
      const auto nearest = foreign ? side.begin() : std::find_if(side.begin(), side.end(), related);
      return nearest != side.end() && wanted(*nearest);
    }
    return (name != "older" && std::any_of(newer.begin(), newer.end(), wanted)) ||
           (name != "newer" && std::any_of(older.begin(), older.end(), wanted));
  };
}

Condition parse_condition(std::string_view word) {
  if (word.starts_with('!')) {
    return [inner = parse_condition(word.substr(1))](const Moment& m) { return !inner(m); };
  }
  if (is_keyword(word, "throws")) return &Moment::throws;
  if (is_keyword(word, "removed")) return &Moment::removed;
  if (is_keyword(word, "late")) return &Moment::late;
  if (is_keyword(word, "overtaken")) return &Moment::overtaken;
  if (constexpr std::string_view key = "levels>"; word.starts_with(key)) {
    std::size_t most = 0;
    const char* end = word.data() + word.size();
    const auto [stop, error] = std::from_chars(word.data() + key.size(), end, most);
    if (error != std::errc() || stop != end) reject_word("condition", word, "levels>NUMBER");
    return [most](const Moment& moment) { return moment.levels > most; };
  }
  if (is_keyword(word, "copied")) return &Moment::copied;
  if (is_keyword(word, "replaced")) return &Moment::replaced;
  const std::size_t colon = word.find(':');
  if (colon == std::string_view::npos) {
    return [test = parse_flag(word)](const Moment& moment) { return test(moment.shape); };
  }
  const auto rest = word.substr(colon + 1);
  const auto relation = word.substr(0, colon);
  const bool under = is_keyword(relation, "under");
  if (!under && !is_keyword(relation, "in")) return parse_neighbour(relation, rest);
  const auto points = std::span(point_names).first(point_names.size() - 1);
  const auto index = index_of(rest, points);
  if (!index) reject_word("point", rest, joined(points));
  return [under, point = static_cast<Point>(*index)](const Moment& moment) {
    return std::ranges::count(under ? moment.under : moment.inside, point) > 0;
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

}  // namespace

bool Trigger::matches(const Moment& moment) const {
  return !form && moment.verb == verb &&
         std::all_of(conditions.begin(), conditions.end(),
                     [&](const auto& holds) { return holds(moment); });
}

bool Trigger::matches(const Operation& line, const Vocabulary& its_tags) const {
  const auto holds = [&](const auto& tag) { return its_tags.contains(tag.first) == tag.second; };
  return form == line.as<Statement>()->index && std::ranges::all_of(tags, holds);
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

Trigger parse_excuse(std::string_view text) {
  constexpr std::string_view key = " fact:";
  const std::size_t fact = text.rfind(key);
  Trigger trigger = parse_trigger(text.substr(0, fact));
  trigger.excuses = true;
  if (fact != std::string_view::npos) trigger.fact = text.substr(fact + key.size());
  constexpr std::array omissible{Verb::detach, Verb::unwind, Verb::nograd, Verb::leave};
  const bool fits = trigger.form
                        ? !trigger.fact.empty() && trigger.fact.find(' ') == std::string::npos
                        : trigger.fact.empty() && std::ranges::count(omissible, trigger.verb) > 0;
  if (fits) return trigger;
  throw std::invalid_argument(
      "an excuse begins with detach, unwind, nograd or leave, or else with a line's keyword and "
      "then ends in fact:KIND");
}

Observer watch(std::span<const Trigger> triggers,
               std::function<bool(const Trigger&, const Moment&)> on_match) {
  Observer observer{{}, [triggers, tell = std::move(on_match)](const Moment& moment) {
                      bool left_out = false;
                      for (const Trigger& trigger : triggers) {
                        if (trigger.matches(moment) && tell(trigger, moment)) left_out = true;
                      }
                      return left_out;
                    }};
  for (const Trigger& trigger : triggers) {
    if (!trigger.form) observer.verbs.set(static_cast<std::size_t>(trigger.verb));
  }
  return observer;
}

}  // namespace hookproof
