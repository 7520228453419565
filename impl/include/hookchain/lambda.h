// Hooks made from one function: `fc.hooks().add(post([&](const Tensor& y) { last = y; }))`.
#pragma once

#include <memory>
#include <ostream>
#include <type_traits>
#include <utility>

#include "hookchain/hook.h"

namespace hookchain {

namespace detail {

template <class Function>
concept TakesCall = std::is_invocable_v<Function&, Call&>;
template <class Function, class T>
using ResultOf = std::decay_t<std::invoke_result_t<Function&, T&>>;

/// A wrong function gets one of these messages, and no other error. `pick` returns a reference to
/// the argument or the output.
template <class T, class Function, class Pick>
void apply_to(Function& function, Call& call, const Pick& pick) {
  if constexpr (TakesCall<Function>) {
    static_assert(
        std::is_void_v<std::invoke_result_t<Function&, Call&>>,
        "hookchain: a function that takes the Call changes it in place, and returns nothing");
    static_cast<void>(function(call));
  } else if constexpr (!std::is_invocable_v<Function&, T&>) {
    static_assert(
        std::is_invocable_v<Function&, T&>,
        "hookchain: the function of pre() or post() takes one argument: a hookchain::Call&, "
        "a const torch::Tensor&, or the type T that is named as in post<T>()");
  } else if constexpr (std::is_void_v<ResultOf<Function, T>>) {
    function(pick());
  } else if constexpr (!std::is_assignable_v<T&, ResultOf<Function, T>>) {
    // Clang would add an error of its own to explain the trait, so this asserts only its value.
    constexpr bool fits = std::is_assignable_v<T&, ResultOf<Function, T>>;
    static_assert(fits,
                  "hookchain: the function of pre() or post() returns nothing, or a value of the "
                  "type that it takes");
  } else {
    auto result = function(pick());
    pick() = std::move(result);
  }
}

}  // namespace detail

/// Returns a hook that calls `function` before the forward. `function` takes either a `Call&`, or
/// the first argument as a T, for which it may return a replacement. An `auto` gets the Call.
template <class T = at::Tensor, class Function>
std::shared_ptr<Hook> pre(Function function) {
  struct PreLambda final : Hook {
    explicit PreLambda(Function&& given) : run(std::move(given)) {}
    void pre(Call& call) override {
      detail::apply_to<T>(run, call, [&]() -> T& { return call.arg<T>(); });
    }
    void print(std::ostream& stream) const override { stream << "pre(lambda)"; }
    Function run;
  };
  return std::make_shared<PreLambda>(std::move(function));
}

/// Like pre(), but `function` runs after the forward and receives the output.
template <class T = at::Tensor, class Function>
std::shared_ptr<Hook> post(Function function) {
  struct PostLambda final : Hook {
    explicit PostLambda(Function&& given) : run(std::move(given)) {}
    void post(Call& call) override {
      detail::apply_to<T>(run, call, [&]() -> T& { return call.output<T>(); });
    }
    void print(std::ostream& stream) const override { stream << "post(lambda)"; }
    Function run;
  };
  return std::make_shared<PostLambda>(std::move(function));
}

/// Returns a hook whose AroundHook::around calls `function(call, inner)`.
template <class Function>
std::shared_ptr<Hook> around(Function function) {
  struct AroundLambda final : AroundHook {
    explicit AroundLambda(Function&& given) : run(std::move(given)) {}
    void around(Call& call, const Inner& inner) override {
      constexpr bool fits = std::is_invocable_v<Function&, Call&, const Inner&>;
      static_assert(
          fits,
          "hookchain: the function of around() takes (hookchain::Call&, const hookchain::Inner&)");
      if constexpr (fits) run(call, inner);
    }
    void print(std::ostream& stream) const override { stream << "around(lambda)"; }
    Function run;
  };
  return std::make_shared<AroundLambda>(std::move(function));
}

}  // namespace hookchain
