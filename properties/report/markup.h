#pragma once

#include <string>
#include <string_view>

namespace hookproof {

/// Escapes text for an element or an attribute in XML or HTML. It accepts any bytes, because names,
/// paths and a library's messages need not be valid UTF-8.
std::string escaped(std::string_view text);

}  // namespace hookproof
