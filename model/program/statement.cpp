#include "model/program/statement.h"

#include <algorithm>
#include <stdexcept>

namespace hookproof {
namespace {

std::size_t slot_named(const Syntax& syntax, std::string_view name) {
  const auto found = std::ranges::find(syntax.slots, name, &Slot::name);
  return static_cast<std::size_t>(found - syntax.slots.begin());
}

}  // namespace

std::optional<std::size_t> find_syntax(std::string_view keyword, bool of_network) {
  for (std::size_t i = 0; i < syntaxes().size(); ++i) {
    const Syntax& syntax = syntaxes()[i];
    if (syntax.keyword == keyword && (syntax.family == Family::network) == of_network) return i;
  }
  return std::nullopt;
}

Statement::Statement(std::string_view keyword, std::initializer_list<std::string> operands,
                     bool of_network) {
  const auto found = find_syntax(keyword, of_network);
  if (!found) throw std::logic_error("there is no statement " + std::string(keyword));
  index = *found;
  const auto* operand = operands.begin();
  for (const Slot& slot : syntax().slots) {
    words.emplace_back(slot.positional && operand != operands.end() ? *operand++
                                                                    : slot.default_word());
  }
}

const std::string& Statement::operator[](std::string_view slot) const {
  static const std::string nothing;
  const std::size_t at = slot_named(syntax(), slot);
  return at < words.size() ? words[at] : nothing;
}

NetworkLine Statement::kind() const {
  if (const auto line = syntax().network_line) return *line;
  throw std::logic_error("`" + std::string(syntax().keyword) + "` is no line of a network");
}

std::size_t Statement::number(std::string_view slot) const { return std::stoul((*this)[slot]); }

void Statement::set(std::string_view slot, std::string_view word) {
  words.at(slot_named(syntax(), slot)) = word;
}

std::string Statement::written(std::size_t slot) const {
  const Slot& kind = syntax().slots[slot];
  if (kind.positional || kind.is_flag() || kind.declared == Slot::Declared::options)
    return words[slot];
  return words[slot] == kind.default_word() ? "" : std::string(kind.name) + "=" + words[slot];
}

std::vector<std::string_view> split(std::string_view text) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(parts.back().size() + 1, text.size()));
  }
  return parts;
}

std::string with_option(std::string_view options, std::string_view name, std::string_view value) {
  const std::string key = std::string(name) + "=";
  Words words;
  if (!value.empty()) words.insert(key + std::string(value));
  for (const std::string_view word : split(options)) {
    if (!word.starts_with(key)) words.emplace(word);
  }
  return joined(words, " ");
}

Words options_of(const Syntax& syntax) {
  Words words;
  for (const Slot& slot : syntax.slots) {
    words.emplace(slot.name);
    for (const auto choice : slot.choices)
      words.insert(std::string(slot.name).append("=").append(choice));
  }
  return words;
}

std::optional<std::string_view> missing_word(const Statement& statement, const Words& supported) {
  const Syntax& syntax = statement.syntax();
  if (!supported.contains(syntax.keyword)) return syntax.keyword;
  for (std::size_t i = 0; i < syntax.slots.size(); ++i) {
    const Slot& slot = syntax.slots[i];
    if (slot.positional || statement.words[i] == slot.default_word()) continue;
    if (!supported.contains(slot.name) && !supported.contains(statement.written(i))) {
      return slot.name;
    }
  }
  return std::nullopt;
}

}  // namespace hookproof
