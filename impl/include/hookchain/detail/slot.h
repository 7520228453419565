// A Sequential calls each child through a type-erased placeholder. A slot replaces that placeholder
// and runs the child's hooks. The child stays registered under its own name.
#pragma once

#include <torch/nn/modules/container/sequential.h>

#include <memory>
#include <utility>
#include <vector>

#include "hookchain/detail/signature.h"
#include "hookchain/registry.h"

namespace hookchain::detail {

using Erased = torch::nn::AnyModulePlaceholder;
using Boxes = std::vector<torch::nn::AnyValue>;

std::unique_ptr<Erased>& placeholder_of(torch::nn::AnyModule& module);

/// The members that typed and untyped slots have in common.
struct Interception {
  /// The original placeholder. It is kept alive, because it may be running when it is replaced.
  std::shared_ptr<Erased> replaced;
  std::shared_ptr<Registry> registry;

  /// Runs the hooks on arguments of any types. Hooks see an uncommon type as an AnyValue.
  [[nodiscard]] torch::nn::AnyValue run_boxed(Boxes&& arguments) const;
};

/// Installs an untyped slot, unless there is a slot already. AnyModule::get then throws.
void intercept(torch::nn::AnyModule& module);
/// Returns the static type with which the child was added to the Sequential.
const std::type_info& held_type(torch::nn::AnyModule& module);
/// Returns what the slot replaced, or `placeholder` if it is not a slot. The result owns it.
std::shared_ptr<Erased> original_of(std::unique_ptr<Erased> placeholder);

/// Derives from the holder that AnyModule::get casts to, so typed access to the child still works.
template <class Impl, class Result, class... Parameters>
class TypedSlot final : public torch::nn::AnyModuleHolder<Impl, Parameters...>,
                        public Interception {
  using Holder = torch::nn::AnyModuleHolder<Impl, Parameters...>;

 public:
  TypedSlot(std::shared_ptr<Impl> child, Interception interception)
      : Holder(std::move(child)), Interception(std::move(interception)) {}

  torch::nn::AnyValue forward(Boxes&& arguments) override {
    if (registry->empty()) return replaced->forward(std::move(arguments));
    return run(std::move(arguments), std::index_sequence_for<Parameters...>());
  }

  [[nodiscard]] std::unique_ptr<Erased> copy() const override {
    return std::make_unique<TypedSlot>(*this);
  }

 private:
  template <std::size_t... Index>
  torch::nn::AnyValue run(Boxes&& arguments, std::index_sequence<Index...> /*indices*/) {
    // Only LibTorch can fill in default arguments, or report wrong ones in its usual words.
    if (arguments.size() != sizeof...(Index) ||
        (!arguments[Index].template try_get<std::decay_t<Parameters>>() || ...)) {
      return run_boxed(std::move(arguments));
    }
    Frame<Impl, std::decay_t<Result>, std::decay_t<Parameters>...> frame(
        *this->module,
        {std::move(*arguments[Index].template try_get<std::decay_t<Parameters>>())...});
    Access::run(*registry, frame);
    return torch::nn::AnyValue(frame.take_output());
  }
};

/// `module` must hold its child as an Impl.
template <class Impl, class Result, class... Parameters>
void intercept(torch::nn::AnyModule& module, Signature<Result, Parameters...> /*signature*/) {
  using Slot = TypedSlot<Impl, Result, Parameters...>;
  std::unique_ptr<Erased>& placeholder = placeholder_of(module);
  if (dynamic_cast<Slot*>(placeholder.get())) return;
  const auto child = std::static_pointer_cast<Impl>(module.ptr());
  auto slot = std::make_unique<Slot>(child, Interception{nullptr, Access::of(child)});
  slot->replaced = original_of(std::move(placeholder));
  placeholder = std::move(slot);
}

/// Whether a Sequential could hold a module with this forward.
template <class Result, class... Parameters>
constexpr bool fits_sequential(Signature<Result, Parameters...> /*signature*/) {
  return !std::is_void_v<Result> && (!std::is_reference_v<Stored<Parameters>> && ...);
}

template <class Impl>
void intercept_as(torch::nn::AnyModule& module) {
  if constexpr (HasOneForward<Impl>) {
    using Forward = decltype(signature_of(&Impl::forward));
    if constexpr (fits_sequential(Forward{})) {
      // The Sequential may hold it as a subclass, which has a forward of its own.
      if (held_type(module) == typeid(Impl)) return intercept<Impl>(module, Forward{});
    }
  }
  intercept(module);
}

}  // namespace hookchain::detail
