// The number that travels through a call beside the tensor. Every callback and every module applies
// its own map x -> a*x + (a + 1) modulo a prime. Maps with different `a` have different fixed
// points and so never commute. Two hooks in the wrong order, a lost result or a stale argument
// therefore each change the number.
#pragma once

#include <cstdint>

namespace hookproof {

using Value = std::uint32_t;
inline constexpr Value value_modulus = 65521;

/// Where a value is changed. `resume` is an around callback taking in one inward result.
enum class Site : std::uint8_t { pre, around, resume, post, forward };

/// `owner` is the module for Site::forward, and the hook otherwise.
constexpr std::uint64_t factor(Site site, std::uint32_t owner) {
  return 2 + (5 * std::uint64_t{owner} + static_cast<std::uint64_t>(site)) % (value_modulus - 2);
}

constexpr Value transform(Value value, Site site, std::uint32_t owner) {
  const std::uint64_t a = factor(site, owner);
  return static_cast<Value>((a * value + a + 1) % value_modulus);
}

/// Returns an around callback's number after one more inward call has returned `result`.
constexpr Value resume(Value held, Value result, std::uint32_t hook) {
  return (transform(held, Site::resume, hook) + result) % value_modulus;
}

// On its way in, a value may carry a second number in its high half, which is passed by keyword.
constexpr Value positional_of(Value value) { return value & 0xFFFFU; }
/// Returns zero if no number is passed by keyword.
constexpr Value keyword_of(Value value) { return value >> 16U; }
constexpr Value with_keyword(Value positional, Value keyword) {
  return positional | keyword << 16U;
}

/// Returns the value that a pre or around callback passes inward.
constexpr Value pass_inward(Value value, Site site, std::uint32_t hook, bool sees_keyword) {
  Value keyword = keyword_of(value);
  if (keyword != 0 && sees_keyword) keyword = transform(keyword, site, hook) + 1;
  return with_keyword(transform(positional_of(value), site, hook), keyword);
}

/// Each call has its own input, so that a result which was cached by mistake is wrong.
constexpr Value call_input(std::uint32_t operation, bool kwargs) {
  const Value number = operation % value_modulus;
  return with_keyword(number, kwargs ? number + 1 : 0);
}

}  // namespace hookproof
