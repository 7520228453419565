// A Call for one forward signature. It holds the arguments and the result on the stack.
#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>

#include "hookchain/call.h"

namespace hookchain::detail {

/// An argument that the forward may assign to is held by reference, and any other by value.
template <class Parameter>
using Stored = std::conditional_t<std::is_lvalue_reference_v<Parameter> &&
                                      !std::is_const_v<std::remove_reference_t<Parameter>>,
                                  Parameter, std::decay_t<Parameter>>;

/// `Result` may be void, which hooks see as std::monostate. Each of `Args` is a Stored type.
template <class Impl, class Result, class... Args>
class Frame final : public Call {
  static_assert((std::is_copy_constructible_v<Args> && ...),
                "a hooked forward's arguments must be copyable, so that it can run twice");
  using Output = std::conditional_t<std::is_void_v<Result>, std::monostate, Result>;

 public:
  Frame(Impl& module, std::tuple<Args...> args)
      : Call(module), module_(module), args_(std::move(args)) {}

  [[nodiscard]] std::size_t arity() const override { return sizeof...(Args); }
  /// Requires an output, which always exists once dispatch() has returned.
  Result take_output() { return static_cast<Result>(std::move(output_value())); }

 private:
  Output& output_value() { return *static_cast<Output*>(output_slot().address); }

  Slot argument_slot(std::size_t index) override {
    const auto slots = std::apply(
        [](Args&... args) {
          return std::array<Slot, sizeof...(Args)>{
              Slot{static_cast<void*>(std::addressof(args)), &typeid(Args)}...};
        },
        args_);
    return index < slots.size() ? slots[index] : Slot{};
  }

  Slot output_slot() override {
    return {output_ ? std::addressof(*output_) : nullptr, &typeid(Output)};
  }
  void store_output(void* value) override {
    output_.emplace(std::move(*static_cast<Output*>(value)));
  }

  /// Post callbacks still need the arguments, so a forward that takes rvalues gets copies.
  Result invoke(const Args&... args) {
    if constexpr (requires { module_.forward(args...); }) {
      return module_.forward(args...);
    } else {
      return module_.forward(static_cast<Args>(args)...);
    }
  }

  void run_forward() override {
    const auto run = [this](const Args&... args) { return invoke(args...); };
    if constexpr (std::is_void_v<Result>) {
      std::apply(run, args_);
      output_.emplace();
    } else {
      output_.emplace(std::apply(run, args_));
    }
  }

  void run_inner(std::span<const Link> links) override {
    Frame inner(module_, args_);
    dispatch(links, inner);
    output_.emplace(std::move(inner.output_value()));
  }

  Impl& module_;
  std::tuple<Args...> args_;
  std::optional<Output> output_;
};

}  // namespace hookchain::detail
