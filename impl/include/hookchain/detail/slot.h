// A Sequential calls each child through a type-erased placeholder. A slot replaces that placeholder
// and runs the child's hooks. The child stays registered under its own name.
#pragma once

#include <torch/nn/modules/container/sequential.h>

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "hookchain/detail/signature.h"
#include "hookchain/registry.h"

namespace hookchain::detail {

using Erased = torch::nn::AnyModulePlaceholder;
using Boxes = std::vector<torch::nn::AnyValue>;

/// The members that typed and untyped slots have in common.
struct Interception {
  /// Has the placeholder that was replaced. That may be running at the time, so it is kept alive.
  std::shared_ptr<torch::nn::AnyModule> replaced;
  std::shared_ptr<Registry> registry;
  std::shared_ptr<torch::nn::Module> child;

  /// Runs the hooks on arguments of any types. Hooks see an uncommon type as an AnyValue.
  [[nodiscard]] torch::nn::AnyValue run_boxed(Boxes&& arguments) const;
  /// Returns the child. Each slot's ptr() calls this, which is how slot_in() finds the slot.
  [[nodiscard]] std::shared_ptr<torch::nn::Module> answer() const;
};

/// Returns null if the module has no slot of ours.
const Interception* slot_in(const torch::nn::AnyModule& module);
/// Whether the module has a slot from another copy of hookchain, as in another shared library.
bool has_foreign_slot(const torch::nn::AnyModule& module);
/// Returns the static type with which the child was added to the Sequential.
const std::type_info& held_type(const torch::nn::AnyModule& module);
/// Gives `module` the slot that `make` returns, in place of any that it has.
void install(torch::nn::AnyModule& module,
             const std::function<std::unique_ptr<Erased>(Interception)>& make);
/// Unless there is a slot, installs a typed one for a layer of LibTorch's, or else an untyped one.
void intercept_any(torch::nn::AnyModule& module);

/// Derives from the holder that AnyModule::get casts to, so typed access to the child still works.
template <class Impl, class Result, class... Parameters>
class TypedSlot final : public torch::nn::AnyModuleHolder<Impl, Parameters...>,
                        public Interception {
  using Holder = torch::nn::AnyModuleHolder<Impl, Parameters...>;

 public:
  explicit TypedSlot(Interception interception)
      : Holder(std::static_pointer_cast<Impl>(interception.child)),
        Interception(std::move(interception)),
        is_stacked_(has_foreign_slot(*replaced)) {}

  torch::nn::AnyValue forward(Boxes&& arguments) override {
    if (is_stacked_) return run_boxed(std::move(arguments));
    if (registry->empty()) return Holder::forward(std::move(arguments));
    return run(std::move(arguments), std::index_sequence_for<Parameters...>());
  }
  std::shared_ptr<torch::nn::Module> ptr() override { return answer(); }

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

  /// The replaced placeholder runs hooks too, so the child must be called through it.
  bool is_stacked_;
};

/// `module` must hold its child as an Impl.
template <class Impl, class Result, class... Parameters>
void intercept(torch::nn::AnyModule& module, Signature<Result, Parameters...> /*signature*/) {
  if (module.type_info() == typeid(Impl) && slot_in(module)) return;
  install(module, [](Interception interception) {
    return std::make_unique<TypedSlot<Impl, Result, Parameters...>>(std::move(interception));
  });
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
  intercept_any(module);
}

}  // namespace hookchain::detail
