// A trace is one Step for each operation, and a last one for destroying the modules.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/program/program.h"
#include "model/program/value.h"

namespace hookproof {

/// The first ones are the callbacks, in the order of Point.
enum class EventKind : std::uint8_t {
  attach,
  pre,
  around,
  post,
  detach,
  unwind,
  reset,
  listed,   ///< Listing or lookup gave this hook.
  forward,  ///< A module's own forward ran.
  output,   ///< The call returned.
  refused,  ///< A nested operation was refused.
  caught,   ///< A nested operation ended in an exception.
  drift,    ///< The tensor or the saved weights differ from the unhooked twin's.
  leak,     ///< A hook or module is still in memory.
};
inline constexpr std::array<std::string_view, 14> event_kind_names{
    "attach", "pre",     "around", "post",    "detach", "unwind", "reset",
    "listed", "forward", "output", "refused", "caught", "drift",  "leak"};

constexpr EventKind event_at(Point point) { return static_cast<EventKind>(point); }

inline constexpr HookId no_hook = std::numeric_limits<HookId>::max();

/// After a clone there are two sides. In an event, this bit of a ModuleId tells them apart.
inline constexpr ModuleId side_bit = ModuleId{1} << 20U;
constexpr ModuleId without_side(ModuleId module) { return module & ~side_bit; }
constexpr ModuleId side_of(ModuleId module) { return module & side_bit; }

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
  Value value = 0;  ///< As received. For refused and caught, the nested operation's id.
  StateSeen state{};
  bool grad = false;  ///< Whether a forward ran with gradients on.
  bool operator==(const Event&) const = default;
};

/// `failed` is the program's own exception reaching the caller. `threw` is any other. `runaway` is
/// a hang, or memory that grows without end.
enum class Outcome : std::uint8_t { done, refused, failed, threw, crashed, hang_or_oom };

/// What a subject saw on a line of the other families, such as {"output", "of step 2", "3f2a91c0"}.
struct Observation {
  std::string kind;
  std::string about;
  std::string value;
  bool operator==(const Observation&) const = default;
};
using Observations = std::vector<Observation>;

struct Step {
  std::vector<Event> events;
  Outcome outcome = Outcome::done;
  std::string message{};  ///< The cause, from `threw` on.
  Observations observations{};
  bool operator==(const Step&) const = default;

  /// For the destruction of modules, where no registry promises an order.
  void sort_events() {
    std::stable_sort(events.begin(), events.end(), [](const Event& a, const Event& b) {
      return std::pair(a.hook, a.module) < std::pair(b.hook, b.module);
    });
  }
};

}  // namespace hookproof
