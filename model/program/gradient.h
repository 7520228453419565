// The numbers of the autograd lines, which the oracle and the subjects share. Each tensor holds one
// small whole number in a double, so gradients are exact.
#pragma once

#include <array>
#include <cstdio>
#include <string>
#include <string_view>

namespace hookproof {

/// A name that is read before it is assigned is a new leaf.
constexpr double leaf_value(std::string_view name) {
  return 2 + static_cast<unsigned char>(name.front()) % 3;
}
constexpr double weight_value(std::size_t module) { return 2 + static_cast<double>(module % 3); }
inline constexpr double inplace_factor = 2;

/// Returns what a program's `number`th hook makes of a gradient. No two hooks commute.
template <class Gradient>
Gradient hooked_gradient(const Gradient& gradient, std::size_t number) {
  return gradient * 2 + static_cast<double>(number);
}

/// Prints twelve digits. More digits could depend on the order in which a sum was added up.
inline std::string written_number(double number) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.12g", number);
  return text.data();
}

}  // namespace hookproof
