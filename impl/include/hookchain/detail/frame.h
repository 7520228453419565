// A Call for one forward signature. It holds the arguments and the result on the stack.
#pragma once

#include <array>
#include <cstddef>
#include <optional>
#include <tuple>
#include <utility>

#include "hookchain/call.h"

namespace hookchain::detail {

template <class Impl, class Result, class... Args>
class Frame final : public Call {
 public:
  Frame(Impl& module, std::tuple<Args...> args)
      : Call(module), module_(module), args_(std::move(args)) {}

  [[nodiscard]] std::size_t arity() const override { return sizeof...(Args); }
  /// A dispatch that returns has left one.
  Result take_output() { return std::move(*static_cast<Result*>(output_slot().address)); }

 private:
  Slot argument_slot(std::size_t index) override {
    const auto slots = std::apply(
        [](Args&... args) {
          return std::array<Slot, sizeof...(Args)>{Slot{&args, &typeid(Args)}...};
        },
        args_);
    return index < slots.size() ? slots[index] : Slot{};
  }

  Slot output_slot() override { return {output_ ? &*output_ : nullptr, &typeid(Result)}; }
  void store_output(void* value) override {
    output_.emplace(std::move(*static_cast<Result*>(value)));
  }

  void run_forward() override {
    output_.emplace(
        std::apply([&](const Args&... args) { return module_.forward(args...); }, args_));
  }

  void run_inner(std::span<const Link> links) override {
    Frame inner(module_, args_);
    dispatch(links, inner);
    output_.emplace(inner.take_output());
  }

  Impl& module_;
  std::tuple<Args...> args_;
  std::optional<Result> output_;
};

}  // namespace hookchain::detail
