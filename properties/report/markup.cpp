#include "properties/report/describe.h"

#include "model/program/printable.h"
#include "properties/report/json.h"

namespace hookproof {

std::string escaped(std::string_view text) {
  // The JSON library replaces whatever is not UTF-8.
  const std::string valid = Json::parse(text_of(printable(text))).get<std::string>();
  std::string safe;
  for (std::string_view rest = valid; !rest.empty(); rest.remove_prefix(1)) {
    if (rest.starts_with("\uFFFE") || rest.starts_with("\uFFFF")) {  // XML allows neither.
      safe += "\uFFFD";
      rest.remove_prefix(2);
    } else if (std::string_view("<>&\"'").find(rest.front()) != std::string_view::npos) {
      safe += "&#" + std::to_string(static_cast<int>(rest.front())) + ";";
    } else {
      safe += rest.front();
    }
  }
  return safe;
}

std::string markdown_text(std::string_view text) {
  constexpr std::string_view special = "\\`*_{}[]<>()#!|&~$@:";
  std::string safe;
  for (const char byte : printable(text)) {
    if (special.find(byte) != std::string_view::npos) safe += '\\';
    safe += byte == '\n' ? ' ' : byte;
  }
  return safe;
}

}  // namespace hookproof
