// A statement is a line of any family but the probe hooks. Statements are parsed, printed, mutated,
// shrunk and matched by code that knows only the table in syntax.cpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/program/family.h"
#include "model/program/network_line.h"

namespace hookproof {

/// One word after a statement's keyword: a name, one of several choices, or a flag.
struct Slot {
  std::string_view name;
  /// A positional word is always written, in its place. The other words follow in any order, as
  /// `NAME` or `NAME=VALUE`.
  bool positional = false;
  /// For a name, the letters from which generated names are made. Slots that have the same letters
  /// name the same kind of thing.
  std::string_view letters{};
  /// The simplest choice comes first, and is the default.
  std::vector<std::string_view> choices{};
  /// A constant is a name from a network's declaration, such as a toggle's, and is never renamed.
  /// `options` holds any number of `NAME=VALUE` words, sorted, with spaces between them.
  enum class Declared : std::uint8_t { no, constant, options };
  Declared declared = Declared::no;

  [[nodiscard]] bool is_name() const { return !letters.empty(); }
  [[nodiscard]] bool is_flag() const {
    return letters.empty() && choices.empty() && declared == Declared::no;
  }
  [[nodiscard]] std::string_view default_word() const {
    return choices.empty() ? "" : choices.front();
  }
};

/// How one kind of statement is written.
struct Syntax {
  std::string_view keyword;
  Family family;
  std::vector<Slot> slots{};
  bool names_module = false;
  /// The line changes nothing, and only shows what the lines before it did.
  bool is_read_only = false;
  /// Only a network with `is_edited` has the line.
  bool is_edit = false;
  /// Only an oracle writes it, for a twin.
  bool is_for_twins = false;
  /// Random programs may have it.
  bool is_drawn = true;
  /// Empty for the other families.
  std::optional<NetworkLine> network_line{};
};

/// The counters that processes share have room for this many kinds of statement. syntaxes() throws
/// std::logic_error if its table is longer.
inline constexpr std::size_t max_syntaxes = 80;
std::span<const Syntax> syntaxes();
/// A network's lines share some keywords with other families, so they are looked up apart.
std::optional<std::size_t> find_syntax(std::string_view keyword, bool of_network = false);

struct Statement {
  /// The positional slots take `operands` in order, and every other slot has its default. Throws
  /// std::logic_error for an unknown keyword.
  explicit Statement(std::string_view keyword = "end",
                     std::initializer_list<std::string> operands = {}, bool of_network = false);

  /// An index into syntaxes().
  std::size_t index = 0;
  /// One word for each slot. A flag that is on holds its own name. A flag that is off is empty, and
  /// so is a name that was left out.
  std::vector<std::string> words;
  bool operator==(const Statement&) const = default;

  [[nodiscard]] const Syntax& syntax() const { return syntaxes()[index]; }
  [[nodiscard]] bool is(std::string_view keyword) const { return syntax().keyword == keyword; }
  [[nodiscard]] bool is(NetworkLine line) const { return syntax().network_line == line; }
  /// Throws std::logic_error if this is not one of a network's lines.
  [[nodiscard]] NetworkLine kind() const;
  /// These take a slot's name. A slot that the statement lacks reads as empty.
  [[nodiscard]] const std::string& operator[](std::string_view slot) const;
  [[nodiscard]] bool has(std::string_view slot) const { return !(*this)[slot].empty(); }
  [[nodiscard]] std::size_t number(std::string_view slot) const;
  void set(std::string_view slot, std::string_view word);

  /// Returns a slot's text in a program file, which is empty for an option that has its default.
  [[nodiscard]] std::string written(std::size_t slot) const;
};

/// Returns one of a network's lines, as in `network_line("enable", {"lora"})`.
inline Statement network_line(std::string_view keyword,
                              std::initializer_list<std::string> operands = {}) {
  return Statement(keyword, operands, true);
}

/// Returns the parts of `text` that lie between its spaces.
std::vector<std::string_view> split(std::string_view text);
/// Returns the items' texts with `separator` between them, and leaves out those that are empty.
template <class Items = std::vector<std::string>, class TextOf = std::identity>
std::string joined(const Items& items, std::string_view separator = ", ", TextOf text_of = {}) {
  std::string text;
  for (const auto& item : items) {
    const auto& part = text_of(item);
    if (!part.empty()) text.append(text.empty() ? "" : separator).append(part);
  }
  return text;
}
/// Returns `options` with the option of that name set to `value`, or left out if that is empty.
std::string with_option(std::string_view options, std::string_view name, std::string_view value);

using Words = std::set<std::string, std::less<>>;

/// Returns each slot's name, and `NAME=VALUE` for each of its choices.
Words options_of(const Syntax& syntax);
/// Returns the statement's first keyword or option that is not among `supported`.
std::optional<std::string_view> missing_word(const Statement& statement, const Words& supported);

}  // namespace hookproof
