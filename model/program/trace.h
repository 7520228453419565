// What happens when a program runs. A trace has one Step for each operation, and a last one for the
// destruction of the modules. The model predicts each step, and the subject's must equal it.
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

/// The first kinds are a hook's callbacks, in the same order as in Point.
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

/// After a `clone` there are two sets of modules, which are called sides. In an event, this bit of
/// a ModuleId says which side the module is on.
inline constexpr ModuleId side_bit = ModuleId{1} << 20U;
constexpr ModuleId without_side(ModuleId module) { return module & ~side_bit; }
constexpr ModuleId side_of(ModuleId module) { return module & side_bit; }

/// The FNV-1a hash. Unlike std::hash it is the same in every release and on every platform.
constexpr std::uint32_t digest(std::string_view text) {
  std::uint32_t hash = 2166136261U;
  for (const char byte : text) hash = (hash ^ static_cast<unsigned char>(byte)) * 16777619U;
  return hash;
}

/// What a stateful hook found when it asked for its state. Both are zero if it had no context.
struct StateSeen {
  std::uint32_t context = 0;  ///< The digest of the context's name.
  std::uint32_t uses = 0;     ///< Callbacks that have used this state, the present one included.
  bool operator==(const StateSeen&) const = default;
};

struct Event {
  EventKind kind = EventKind::attach;
  ModuleId module = 0;  ///< The module that the registry handed to the callback.
  HookId hook = no_hook;
  /// The number that the callback received. For refused and caught, the nested operation's id.
  Value value = 0;
  StateSeen state{};
  bool grad = false;  ///< Whether a forward ran with gradients on.
  bool operator==(const Event&) const = default;
};

/// How a step ended. `refused` means that the library declined it in a documented way. `failed`
/// means that the program's own exception reached the caller, and `threw` that any other one did.
enum class Outcome : std::uint8_t { done, refused, failed, threw, crashed, hang_or_oom };

/// One thing that a subject saw when it performed a statement, such as {"output", "of step 2",
/// "3f2a91c0"}. Reports and known bugs' files call it a fact.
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
  std::string message{};  ///< The cause, for `threw`, `crashed` and `hang_or_oom`.
  Observations observations{};
  /// For `threw`, if the subject can tell: the exception's type, and the function that raised it.
  std::string origin{};
  bool operator==(const Step&) const = default;

  /// Used when modules are destroyed, because no registry promises an order for that.
  void sort_events() {
    std::ranges::stable_sort(events, {},
                             [](const Event& e) { return std::pair(e.hook, e.module); });
  }
};

}  // namespace hookproof
