// The short names in generated and shrunk programs. Hooks, contexts and modules each have their own
// letters, so that a reader can tell them apart.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace hookproof {

/// For the letters `ab` the names are a, b, a2, b2, a3 and so on.
inline std::string nth_name(std::string_view letters, std::size_t index) {
  const std::size_t round = index / letters.size();
  return letters[index % letters.size()] + (round == 0 ? "" : std::to_string(round + 1));
}

inline std::string plain_hook_name(std::size_t index) { return nth_name("abcdefghijk", index); }
inline std::string plain_context_name(std::size_t index) { return nth_name("pqrs", index); }
inline std::string plain_child_name(std::size_t index) { return nth_name("xyz", index); }
inline std::string plain_root_name(std::size_t index) {
  return index == 0 ? "root" : "root" + std::to_string(index + 1);
}

}  // namespace hookproof
