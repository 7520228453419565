// Helpers for the code that writes JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace hookproof {

using Json = nlohmann::ordered_json;

/// Serializes the value and replaces invalid UTF-8, which a name or a path may contain.
inline std::string text_of(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace hookproof
