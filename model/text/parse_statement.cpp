#include "model/text/line.h"

#include <algorithm>

namespace hookproof {
namespace {

std::string read_value(const Slot& slot, const Word& word, std::string_view text) {
  const bool is_free = slot.is_name() || slot.declared == Slot::Declared::constant;
  if (is_free && !text.empty()) return checked_name(word, text);
  if (const auto index = index_of(text, slot.choices)) return std::string(slot.choices[*index]);
  reject(word, std::string(slot.name) + " takes " +
                   (is_free ? "a name" : "one of " + joined(slot.choices)) + ", not " +
                   quoted(text));
}

[[noreturn]] void reject_option(const Syntax& syntax, const Word& word) {
  std::vector<std::string> choices;
  for (const Slot& slot : syntax.slots) {
    if (!slot.positional) choices.push_back(std::string(slot.name) + (slot.is_flag() ? "" : "="));
  }
  reject(word, "unexpected " + quoted(word.text) + "; " + std::string(syntax.keyword) + " takes " +
                   (choices.empty() ? "nothing more" : joined(choices)));
}

/// Reads a toggle's own option, or a switch. Only the subject knows whether it has that one.
void read_declared_option(std::string& options, const Word& word) {
  const std::size_t equals = word.text.find('=');
  if (equals == 0 || equals == std::string_view::npos || equals + 1 == word.text.size()) {
    reject(word, "unexpected " + quoted(word.text) + "; an option is written NAME=VALUE");
  }
  const std::string_view name = word.text.substr(0, equals);
  if (with_option(options, name, "") != options)
    reject(word, "the option " + quoted(name) + " is repeated");
  options = with_option(options, name, checked_name(word, word.text.substr(equals + 1)));
}

}  // namespace

std::optional<Statement> read_keyword(const Word& keyword, bool of_network) {
  const auto found = find_syntax(lower_case(std::string(keyword.text)), of_network);
  if (!found || syntaxes()[*found].is_for_twins) return std::nullopt;
  return Statement(syntaxes()[*found].keyword, {}, of_network);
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
    if (!slots.empty() && slots.back().declared == Slot::Declared::options) {
      read_declared_option(statement.words.back(), word);
      continue;
    }
    const std::size_t equals = word.text.find('=');
    const auto slot = std::ranges::find_if(slots, [&](const Slot& candidate) {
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
