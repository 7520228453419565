// The choices that a registry may make on purpose. Each changes the one expected trace; none turns
// a check off.
#pragma once

#include <cstdint>

namespace hookproof {

/// What a reset does to a hook's context, besides discarding its states.
enum class ResetContext : std::uint8_t { clears, keeps };

/// What happens to the hooks that are still registered when their module is destroyed.
enum class Teardown : std::uint8_t { detaches, silent };

struct Dialect {
  ResetContext reset_context = ResetContext::clears;
  Teardown teardown = Teardown::detaches;
};

}  // namespace hookproof
