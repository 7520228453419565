// What a probe hook consists of. A probe hook does nothing useful: it records that it ran, and
// changes a number that travels with the call.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "hookproof/traits.h"

namespace hookproof {

/// Whether a hook has an around callback, and how often that calls the layers inside it.
enum class Around : std::uint8_t { none, once, skip, twice };
inline constexpr std::array<std::string_view, 4> around_names{"", "around", "skip", "twice"};

/// Where a nested operation runs: in one of a hook's callbacks, or as a scope round a call.
enum class Point : std::uint8_t { attach, pre, around, post, detach, unwind, scope };
inline constexpr std::array<std::string_view, 7> point_names{"attach", "pre",    "around", "post",
                                                             "detach", "unwind", "in"};
constexpr std::string_view point_name(Point point) {
  return point_names[static_cast<std::size_t>(point)];
}
inline constexpr std::array throwing_points{Point::attach, Point::pre, Point::around, Point::post,
                                            Point::detach};

/// A hook's callbacks besides attach and detach, and how it is registered.
struct HookSpec {
  bool pre = false;
  Around around = Around::none;
  bool post = false;
  bool state = false;
  bool prepend = false;
  bool replace = false;
  bool global = false;
  bool always = false;
  bool kwargs = false;
  bool nograd = false;
  /// Another thread performs the operations that are nested in its callbacks, which wait meanwhile.
  bool thread = false;
  /// The hook goes to the second of two registries on the module.
  bool second = false;
  /// One bit for each Point whose callback throws, the first time that it runs.
  std::uint8_t throws = 0;
  bool operator==(const HookSpec&) const = default;

  [[nodiscard]] bool has_callback() const { return pre || post || around != Around::none; }
  [[nodiscard]] int inward_calls() const;
  [[nodiscard]] bool has(Point point) const;
  /// Gives the hook that callback, if it lacks it.
  void include(Point point);
  [[nodiscard]] bool throws_at(Point point) const;
  void set_throw(Point point, bool on = true);
  /// A global hook's pre callback is handed no keywords.
  [[nodiscard]] bool sees_keyword() const { return kwargs && !global; }
};

/// A boolean field of HookSpec. A program writes it as the name of the feature that it needs.
struct Flag {
  Feature feature;
  bool HookSpec::* member;
};
inline constexpr auto flags = std::to_array<Flag>({{Feature::pre, &HookSpec::pre},
                                                   {Feature::post, &HookSpec::post},
                                                   {Feature::state, &HookSpec::state},
                                                   {Feature::prepend, &HookSpec::prepend},
                                                   {Feature::replace, &HookSpec::replace},
                                                   {Feature::global, &HookSpec::global},
                                                   {Feature::always, &HookSpec::always},
                                                   {Feature::kwargs, &HookSpec::kwargs},
                                                   {Feature::nograd, &HookSpec::nograd},
                                                   {Feature::thread, &HookSpec::thread}});

}  // namespace hookproof
