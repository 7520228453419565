// Turns the bytes of a program file into lines of words. Encodings, line ends, spacing and comments
// are dealt with here and nowhere else.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace hookproof {

/// Lines and columns count from 1. Columns count characters, not bytes.
struct Position {
  std::size_t line = 1;
  std::size_t column = 1;
};

class ParseError : public std::runtime_error {
 public:
  ParseError(Position where, const std::string& cause)
      : std::runtime_error(cause), position(where) {}
  Position position;
};

struct Word {
  std::string_view text;  ///< Valid UTF-8, owned by the Lexer.
  Position position;
  std::size_t end_column = 0;
};

struct Comment {
  std::string text;  ///< The text after the `#`.
  std::size_t line = 0;
  /// The column of the `#`.
  std::size_t column = 1;
  bool follows_words = false;
};

class Lexer {
 public:
  /// Takes UTF-8, or UTF-16 with a byte-order mark. Throws ParseError, as next_line() does.
  explicit Lexer(std::string_view bytes);

  /// Returns the words of the next line that has any, or none at the end. A parenthesis is a word
  /// of its own. The result is valid until the next call.
  const std::vector<Word>& next_line();

  /// Returns the comments that have been read so far.
  std::vector<Comment> take_comments() { return std::move(comments_); }

 private:
  void read_line();
  char32_t take_character();

  std::string text_;
  std::size_t offset_ = 0;
  Position position_;
  std::vector<Word> words_;
  std::vector<Comment> comments_;
};

}  // namespace hookproof
