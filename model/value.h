// The number that travels through a call beside the tensor. Every callback and every module applies
// its own map x -> a*x + (a + 1) modulo a prime. Maps with different `a` have different fixed
// points and so never commute: a swap, a lost result or a stale argument changes the number.
#pragma once

#include <cstddef>
#include <cstdint>

namespace hookproof {

using Value = std::uint32_t;
inline constexpr Value value_modulus = 65521;

/// Where a value is changed. `resume` is an around callback taking in one inward result.
enum class Site : std::uint8_t { pre, around, resume, post, forward };

/// `owner` is the module for Site::forward, and the hook otherwise.
constexpr Value transform(Value value, Site site, std::uint32_t owner) {
  const std::uint64_t a =
      2 + (5 * std::uint64_t{owner} + static_cast<std::uint64_t>(site)) % (value_modulus - 2);
  return static_cast<Value>((a * value + a + 1) % value_modulus);
}

/// What an around callback holds after one more inward call has given `result`.
constexpr Value resume(Value held, Value result, std::uint32_t hook) {
  return (transform(held, Site::resume, hook) + result) % value_modulus;
}

/// Each call has its own input, so that a remembered result is wrong.
constexpr Value call_input(std::size_t step) { return static_cast<Value>(step % value_modulus); }

}  // namespace hookproof
