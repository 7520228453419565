// A trace is one Step for each operation, and a last one for destroying the modules.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "model/program.h"
#include "model/value.h"

namespace hookproof {

enum class EventKind : std::uint8_t {
  attach,
  detach,
  pre,
  around,
  post,
  reset,
  listed,   ///< Listing or lookup gave this hook.
  forward,  ///< A module's own forward ran.
  output,   ///< The call returned.
  drift,    ///< No hook skipped anything, yet the tensor differs from the unhooked twin's.
};
inline constexpr std::array<std::string_view, 10> event_kind_names{
    "attach", "detach", "pre", "around", "post", "reset", "listed", "forward", "output", "drift"};

inline constexpr HookId no_hook = std::numeric_limits<HookId>::max();

/// FNV-1a. Stable across releases and platforms, unlike std::hash.
constexpr std::uint32_t digest(std::string_view text) {
  std::uint32_t hash = 2166136261U;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 16777619U;
  return hash;
}

/// What a stateful hook found on asking for its state. All zero when it had no context.
struct StateSeen {
  std::uint32_t context = 0;  ///< The digest of the context's name.
  std::uint32_t uses = 0;     ///< Callbacks that have used this state, the present one included.
  bool operator==(const StateSeen&) const = default;
};

struct Event {
  EventKind kind = EventKind::attach;
  ModuleId module = 0;  ///< As the registry handed it to the callback.
  HookId hook = no_hook;
  Value value = 0;  ///< As received.
  StateSeen state{};
  bool operator==(const Event&) const = default;
};

enum class Outcome : std::uint8_t { done, refused, threw, crashed, hung };

struct Step {
  std::vector<Event> events;
  Outcome outcome = Outcome::done;
  std::string message{};  ///< The cause, when it threw, crashed or hung.
  bool operator==(const Step&) const = default;
};

}  // namespace hookproof
