// The reference's account of each thing that it does to a hook. A known bug's trigger is a
// condition on these.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "model/program.h"

namespace hookproof {

/// `context` is a stateful hook being given one or none, and `leave` its losing one to a scope's
/// end. The last four are callbacks about to run.
enum class Verb : std::uint8_t { add, remove, context, leave, clone, pre, around, post, unwind };
inline constexpr std::array<std::string_view, 9> verb_names{
    "add", "remove", "context", "leave", "clone", "pre", "around", "post", "unwind"};

struct Moment {
  Verb verb = Verb::add;
  /// The operation without which it would not have come: for a callback, the hook's add.
  OperationId cause = 0;
  Shape shape{};
  /// The module's other hooks, of either registry, nearest first.
  std::vector<Shape> older{};
  std::vector<Shape> newer{};
  /// The callbacks that are running on the module. For a global hook, on any module.
  std::vector<Point> inside{};
  /// The hook's attach or detach is about to throw, or an exception is ending the scope.
  bool throws = false;
  /// The hook has been removed, and runs in a call that began before.
  bool removed = false;
  /// The hook's module got its first hook after the module given the context first had one.
  bool late = false;
};

/// Told of each moment with one of its verbs, before it takes effect.
struct Observer {
  std::bitset<verb_names.size()> verbs{};
  std::function<void(const Moment&)> see{};
};

}  // namespace hookproof
