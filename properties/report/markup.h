#pragma once

#include <string>
#include <string_view>

namespace hookproof {

/// As text or an attribute's value in XML or HTML. Names, paths and a library's messages may hold
/// any bytes.
std::string escaped(std::string_view text);

}  // namespace hookproof
