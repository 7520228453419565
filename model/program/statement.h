// The lines of the device, stock, autograd and compile profiles. Unlike the operations on probe
// hooks, these are all read, printed, shrunk and matched from one table of forms.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace hookproof {

/// All of a program's lines are of one family. Each but `hooks` has an Oracle.
enum class Family : std::uint8_t { hooks, stock, autograd, compile };
inline constexpr std::array<std::string_view, 4> family_names{"probe-hook", "stock-hook",
                                                              "autograd", "compile"};

/// One word of a form: a name, one of some choices, or a flag.
struct Slot {
  std::string_view name;
  /// It is always written, in its place. The others follow in any order, as `NAME` or `NAME=VALUE`.
  bool positional = false;
  /// For a name, the letters of its plain names. Slots with the same letters share their names.
  std::string_view letters{};
  /// Simplest first, which is the default.
  std::vector<std::string_view> choices{};
  /// Any word but the default needs an accelerator.
  bool accelerated = false;

  [[nodiscard]] bool is_name() const { return !letters.empty(); }
  [[nodiscard]] bool is_flag() const { return letters.empty() && choices.empty(); }
  [[nodiscard]] std::string_view default_word() const { return choices.empty() ? "" : choices.front(); }
};

struct Syntax {
  /// What a stock-hook line works on: a tree of declared modules, or a library's own network.
  enum class Needs : std::uint8_t { nothing, tree, network };

  /// One word or two.
  std::string_view keyword;
  Family family;
  std::vector<Slot> slots{};
  bool names_module = false;
  /// It changes nothing, and only shows what the lines before it did.
  bool is_read_only = false;
  bool accelerated = false;
  Needs needs = Needs::nothing;
};

inline constexpr std::size_t max_syntaxes = 48;
std::span<const Syntax> syntaxes();
std::optional<std::size_t> find_syntax(std::string_view keyword);

struct Statement {
  /// Every slot has its default, and then the positional ones take `operands` in order.
  explicit Statement(std::string_view keyword = "run",
                     std::initializer_list<std::string> operands = {});

  /// An index into forms().
  std::size_t index = 0;
  /// One for each slot. A flag is its own name or empty, as is a name that was left out.
  std::vector<std::string> words;
  bool operator==(const Statement&) const = default;

  [[nodiscard]] const Syntax& syntax() const { return syntaxes()[index]; }
  [[nodiscard]] bool is(std::string_view keyword) const { return syntax().keyword == keyword; }
  /// These take a slot's name. One that the form lacks reads as empty.
  [[nodiscard]] const std::string& operator[](std::string_view slot) const;
  [[nodiscard]] bool has(std::string_view slot) const { return !(*this)[slot].empty(); }
  [[nodiscard]] std::size_t number(std::string_view slot) const;
  void set(std::string_view slot, std::string_view word);

  /// A slot as it is written, or nothing if it is left out.
  [[nodiscard]] std::string written(std::size_t slot) const;
  [[nodiscard]] bool needs_accelerator() const;
};

/// What a subject can do with these lines: their keywords, each slot as `NAME` or `NAME=VALUE`
/// where it may be other than the default, the kinds of module, and the words of its dialect.
using Vocabulary = std::set<std::string, std::less<>>;

/// The first word of the statement that is not in the vocabulary.
std::optional<std::string_view> missing_word(const Statement& statement,
                                             const Vocabulary& vocabulary);

}  // namespace hookproof
