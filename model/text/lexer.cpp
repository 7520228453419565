#include "model/text/lexer.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "model/program/limits.h"

namespace hookproof {
namespace {

constexpr std::size_t words_per_line = 4096;

bool is_continuation(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }
bool is_surrogate(char32_t c) { return c >= 0xD800 && c <= 0xDFFF; }

/// Characters that would make two different names look alike. The joiners U+200C and U+200D are
/// not among them, because Persian and the Indic scripts need them.
bool is_invisible(char32_t c) {
  return c < 0x20 || (c >= 0x7F && c <= 0xA0) || c == 0xAD || c == 0x1680 ||
         (c >= 0x2000 && c <= 0x200B) || c == 0x200E || c == 0x200F ||
         (c >= 0x2028 && c <= 0x202F) || (c >= 0x205F && c <= 0x206F) || c == 0x3000 || c == 0xFEFF;
}

std::string hexadecimal(const char* prefix, int digits, char32_t number) {
  std::array<char, 16> text{};
  std::snprintf(text.data(), text.size(), "%s%0*X", prefix, digits, static_cast<unsigned>(number));
  return text.data();
}

Position position_after(std::string_view text) {
  const auto last_line = text.substr(text.rfind('\n') + 1);
  const auto continuations = std::ranges::count_if(last_line, is_continuation);
  return {1 + static_cast<std::size_t>(std::ranges::count(text, '\n')),
          1 + last_line.size() - static_cast<std::size_t>(continuations)};
}

void append_utf8(std::string& text, char32_t c) {
  constexpr std::array<unsigned, 4> lead{0x00, 0xC0, 0xE0, 0xF0};
  const unsigned trailing = (c >= 0x80 ? 1 : 0) + (c >= 0x800 ? 1 : 0) + (c >= 0x10000 ? 1 : 0);
  text += static_cast<char>(lead[trailing] | (c >> (6 * trailing)));
  for (unsigned left = trailing; left-- > 0;) {
    text += static_cast<char>(0x80 | ((c >> (6 * left)) & 0x3F));
  }
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  const auto take_unit = [&]() -> char32_t {
    if (bytes.size() < 2) throw ParseError(position_after(text), "the UTF-16 text is cut short");
    const char32_t first = static_cast<unsigned char>(bytes[0]);
    const char32_t second = static_cast<unsigned char>(bytes[1]);
    bytes.remove_prefix(2);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  while (!bytes.empty()) {
    char32_t c = take_unit();
    if (is_surrogate(c)) {
      const char32_t low = take_unit();
      if (c >= 0xDC00 || low < 0xDC00 || low > 0xDFFF) {
        throw ParseError(position_after(text), "the UTF-16 text has an unpaired surrogate");
      }
      c = 0x10000 + ((c - 0xD800) << 10) + (low - 0xDC00);
    }
    append_utf8(text, c);
  }
  return text;
}

std::string to_utf8(std::string_view bytes) {
  if (bytes.size() > limits::file_bytes) {
    throw ParseError(position_after(bytes.substr(0, limits::file_bytes)),
                     "the file is larger than the limit of " +
                         std::to_string(limits::file_bytes >> 20) + " MiB");
  }
  if (bytes.starts_with("\xFF\xFE")) return from_utf16(bytes.substr(2), false);
  if (bytes.starts_with("\xFE\xFF")) return from_utf16(bytes.substr(2), true);
  return std::string(bytes.substr(bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0));
}

/// A comment may be a trigger, and one that was pasted from a page often has no-break spaces.
std::string with_plain_spaces(std::string text) {
  for (const std::string_view space : {"\u00A0", "\u2002", "\u2003", "\u2007", "\u2009", "\u200A",
                                       "\u200B", "\u202F", "\u3000", "\uFEFF"}) {
    for (std::size_t at = 0; (at = text.find(space, at)) != std::string::npos;)
      text.replace(at, space.size(), " ");
  }
  return text;
}

}  // namespace

Lexer::Lexer(std::string_view bytes) : text_(to_utf8(bytes)) {}

const std::vector<Word>& Lexer::next_line() {
  words_.clear();
  while (words_.empty() && offset_ < text_.size()) read_line();
  return words_;
}

void Lexer::read_line() {
  bool in_word = false;
  std::size_t word_start = 0;
  while (offset_ < text_.size() && text_[offset_] != '\n' && text_[offset_] != '\r') {
    if (text_[offset_] == '#') {
      const std::size_t start = offset_ + 1;
      offset_ = std::min(text_.find_first_of("\r\n", offset_), text_.size());
      comments_.push_back({with_plain_spaces(text_.substr(start, offset_ - start)), position_.line,
                           position_.column, !words_.empty()});
      break;
    }
    const Position at = position_;
    const std::size_t start = offset_;
    const char32_t c = take_character();
    if (c == ' ' || c == '\t') {
      in_word = false;
      continue;
    }
    if (is_invisible(c)) {
      throw ParseError(at, "invisible character " + hexadecimal("U+", 4, c) +
                               (c == 0 ? "; save the file as UTF-8 text"
                                       : "; only spaces and tabs may separate words"));
    }
    const bool stands_alone = c == '(' || c == ')';
    if (!in_word || stands_alone) {
      if (words_.size() == words_per_line) throw ParseError(at, "too many words on one line");
      words_.push_back({{}, at});
      word_start = start;
      in_word = !stands_alone;
    }
    Word& word = words_.back();
    word.text = std::string_view(text_).substr(word_start, offset_ - word_start);
    word.end_column = position_.column;
  }
  offset_ += text_.compare(offset_, 2, "\r\n") == 0 ? 2 : 1;
  position_ = {position_.line + 1, 1};
}

char32_t Lexer::take_character() {
  constexpr std::array<char32_t, 4> smallest{0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text_[offset_++]);
  char32_t c = lead;
  if (lead >= 0x80) {
    const unsigned trailing = 1 + (lead >= 0xE0 ? 1 : 0) + (lead >= 0xF0 ? 1 : 0);
    bool valid = lead >= 0xC0 && lead < 0xF8;
    c &= 0x3FU >> trailing;
    for (unsigned i = 0; valid && i < trailing; ++i) {
      valid = offset_ < text_.size() && is_continuation(text_[offset_]);
      if (valid) c = c << 6 | (static_cast<unsigned char>(text_[offset_++]) & 0x3FU);
    }
    if (!valid || c < smallest[trailing] || c > 0x10FFFF || is_surrogate(c)) {
      throw ParseError(position_, "byte " + hexadecimal("0x", 2, lead) +
                                      " is not valid UTF-8 here; save the file as UTF-8");
    }
  }
  ++position_.column;
  return c;
}

}  // namespace hookproof
