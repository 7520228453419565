#include "model/text/line.h"

#include <algorithm>

#include "model/program/program.h"

namespace hookproof {
namespace {

std::string read_value(const Slot& slot, const Word& word, std::string_view text) {
  if (slot.is_name() && !text.empty()) return checked_name(word, text);
  if (const auto index = index_of(text, slot.choices)) return std::string(slot.choices[*index]);
  reject(word, std::string(slot.name) + " takes " +
                   (slot.is_name() ? "a name" : "one of " + joined(slot.choices)) + ", not " +
                   quoted(text));
}

[[noreturn]] void reject_option(const Syntax& syntax, const Word& word) {
  std::string choices;
  for (const Slot& slot : syntax.slots) {
    if (slot.positional) continue;
    choices.append(choices.empty() ? "" : ", ").append(slot.name).append(slot.is_flag() ? "" : "=");
  }
  reject(word, "unexpected " + quoted(word.text) + "; " + std::string(syntax.keyword) + " takes " +
                   (choices.empty() ? "nothing more" : choices));
}

}  // namespace

std::optional<Statement> read_keyword(const Word& first, Line& line) {
  std::vector<std::string_view> seconds;
  for (const Syntax& syntax : syntaxes()) {
    const std::size_t space = syntax.keyword.find(' ');
    if (!is_keyword(first.text, syntax.keyword.substr(0, space))) continue;
    if (space == std::string_view::npos) return Statement(syntax.keyword);
    if (line.accept(seconds.emplace_back(syntax.keyword.substr(space + 1)))) {
      return Statement(syntax.keyword);
    }
  }
  if (seconds.empty()) return std::nullopt;
  const std::string wanted = "one of " + joined(seconds);
  const Word& second = line.take(wanted.c_str());
  reject(second, "expected " + wanted + ", not " + quoted(second.text));
}

void read_slots(Statement& statement, Line& line) {
  const auto& slots = statement.syntax().slots;
  for (std::size_t i = 0; i < slots.size(); ++i) {
    if (!slots[i].positional) continue;
    const Word& word = line.take(("the " + std::string(slots[i].name)).c_str());
    statement.words[i] = read_value(slots[i], word, word.text);
  }
  std::vector<bool> given(slots.size());
  while (!line.at_end()) {
    const Word& word = line.take("an option");
    const std::size_t equals = word.text.find('=');
    const auto slot = std::find_if(slots.begin(), slots.end(), [&](const Slot& candidate) {
      return !candidate.positional && is_keyword(word.text.substr(0, equals), candidate.name) &&
             candidate.is_flag() == (equals == std::string_view::npos);
    });
    if (slot == slots.end()) reject_option(statement.syntax(), word);
    const auto i = static_cast<std::size_t>(slot - slots.begin());
    if (given[i]) reject(word, "the option " + quoted(slot->name) + " is repeated");
    given[i] = true;
    statement.words[i] = slot->is_flag() ? std::string(slot->name)
                                         : read_value(*slot, word, word.text.substr(equals + 1));
  }
}

}  // namespace hookproof
