#include "model/text/line.h"

#include <algorithm>
#include <cctype>

#include "model/program/limits.h"

namespace hookproof {

bool is_keyword(std::string_view word, std::string_view keyword) {
  return std::equal(word.begin(), word.end(), keyword.begin(), keyword.end(),
                    [](char a, char b) { return (a >= 'A' && a <= 'Z' ? a - 'A' + 'a' : a) == b; });
}

std::string lower_case(std::string text) {
  for (char& byte : text) byte = static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
  return text;
}

std::optional<std::size_t> index_of(std::string_view word,
                                    std::span<const std::string_view> keywords) {
  for (std::size_t i = 0; i < keywords.size(); ++i) {
    if (is_keyword(word, keywords[i])) return i;
  }
  return std::nullopt;
}

std::string quoted(std::string_view text) {
  std::size_t shown = std::min<std::size_t>(text.size(), 60);
  while (shown < text.size() && (static_cast<unsigned char>(text[shown]) & 0xC0) == 0x80) --shown;
  return "'" + std::string(text.substr(0, shown)) + (shown < text.size() ? "...'" : "'");
}

void reject(const Word& word, const std::string& cause) { throw ParseError(word.position, cause); }

void check_limit(const Word& word, std::size_t amount, std::size_t limit, const char* what) {
  if (amount > limit) reject(word, "over the limit of " + std::to_string(limit) + " " + what);
}

std::string checked_name(const Word& word, std::string_view name) {
  check_limit(word, name.size(), limits::name_bytes, "bytes in a name");
  return std::string(name);
}

bool Line::start(Lexer& lexer) {
  rest_ = lexer.next_line();
  return !rest_.empty();
}

void Line::end() const {
  if (rest_.empty()) return;
  reject(rest_.front(), "unexpected " + quoted(rest_.front().text) + " at the end of the line");
}

const Word& Line::next() {
  const Word& word = rest_.front();
  rest_ = rest_.subspan(1);
  after_last_ = {word.position.line, word.end_column};
  return word;
}

const Word& Line::take(const char* what) {
  if (at_end()) throw ParseError(after_last_, std::string("expected ") + what);
  if (rest_.front().text == "(") {
    reject(rest_.front(), "unexpected '('; a parenthesis only follows a point, as in pre:(call m)");
  }
  return next();
}

std::string Line::take_name(const char* what) {
  const Word& word = take(what);
  return checked_name(word, word.text);
}

bool Line::accept(std::string_view keyword) {
  if (rest_.empty() || !is_keyword(rest_.front().text, keyword)) return false;
  next();
  return true;
}

void Line::expect(std::string_view keyword) {
  if (accept(keyword)) return;
  if (rest_.empty()) throw ParseError(after_last_, "expected " + quoted(keyword));
  reject(rest_.front(), "expected " + quoted(keyword) + ", not " + quoted(rest_.front().text));
}

void Line::expect_end(std::string_view choices) const {
  if (at_end()) return;
  reject(rest_.front(), "expected " + std::string(choices) + " or the end of the operation, not " +
                            quoted(rest_.front().text));
}

}  // namespace hookproof
