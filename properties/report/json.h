// What the writers of JSON share.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace hookproof {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json(nullptr);
}

/// A name or a path need not be UTF-8.
inline std::string text_of(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace hookproof
