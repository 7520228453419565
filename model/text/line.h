// Reads the words of one line in turn. Whatever rejects a word here throws ParseError.
#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "model/program/statement.h"
#include "model/text/lexer.h"

namespace hookproof {

bool is_keyword(std::string_view word, std::string_view keyword);
std::optional<std::size_t> index_of(std::string_view word,
                                    std::span<const std::string_view> keywords);
std::string lower_case(std::string text);
/// Returns the text in quotes, shortened if it is long.
std::string quoted(std::string_view text);

[[noreturn]] void reject(const Word& word, const std::string& cause);
void check_limit(const Word& word, std::size_t amount, std::size_t limit, const char* what);
/// Returns `name`, which is the word or a part of it, if it is a valid name.
std::string checked_name(const Word& word, std::string_view name);

class Line {
 public:
  /// Goes to the next line that has words. Returns false at the end of the file.
  bool start(Lexer& lexer);
  /// Rejects any word that is left.
  void end() const;

  /// Whether the operation has no more words: the line ends, or a parenthesis closes.
  [[nodiscard]] bool at_end() const { return rest_.empty() || rest_.front().text == ")"; }
  /// `what` describes the expected word, for the error if the line has ended.
  const Word& take(const char* what);
  std::string take_name(const char* what);
  /// Takes the next word only if it is this one.
  bool accept(std::string_view keyword);
  void expect(std::string_view keyword);
  /// Rejects any word that is left in the operation. The error offers `choices` in its place.
  void expect_end(std::string_view choices) const;

 private:
  const Word& next();

  std::span<const Word> rest_;
  Position after_last_;
};

/// Reads a statement according to its Syntax.
/// This one returns a statement with that keyword, whose slots stay unread.
std::optional<Statement> read_keyword(const Word& keyword, bool of_network);
void read_slots(Statement& statement, Line& line);

}  // namespace hookproof
