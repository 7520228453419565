#pragma once

#include <string>
#include <string_view>

namespace hookproof {

/// Writes each control character but the tab and the line feed in the form `\x1b`, so that text
/// from a subject or a file name cannot command a terminal or cut a message short. It does
/// the same to the marks that make a line of a CI log into a command.
inline std::string printable(std::string_view text) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string safe;
  for (std::size_t i = 0; i < text.size(); ++i) {
    // The second set of control characters takes two bytes in UTF-8.
    const bool is_second_set = text[i] == '\xC2' && i + 1 < text.size() &&
                               (static_cast<unsigned char>(text[i + 1]) & 0xE0U) == 0x80;
    const auto byte = static_cast<unsigned char>(text[is_second_set ? ++i : i]);
    const bool is_command =
        (byte == '[' && safe.ends_with("##")) ||
        (text.substr(i).starts_with("::") && safe.find_last_not_of(" \t") == safe.rfind('\n'));
    if (is_command || is_second_set || byte == 0x7F ||
        (byte < 0x20 && byte != '\n' && byte != '\t')) {
      safe += {'\\', 'x', digits[byte / 16], digits[byte % 16]};
    } else {
      safe += text[i];
    }
  }
  return safe;
}

}  // namespace hookproof
