// A module holder whose calls run hooks. torch::nn::Module has no virtual forward to override, so
// the holder has to intercept the call.
#pragma once

#include <torch/nn/module.h>
#include <torch/nn/pimpl.h>

#include <concepts>
#include <memory>
#include <type_traits>
#include <utility>

#include "hookchain/detail/signature.h"
#include "hookchain/registry.h"

namespace hookchain {

/// Use it in place of a module holder: `Hooked<torch::nn::Linear> fc{4, 4}`. It is constructed and
/// registered as that holder is, and the parent sees the plain module, so names do not change.
///
/// `fc(x)` and `fc.forward(x)` run the hooks. `fc->forward(x)` does not, nor does a call through
/// any other holder of the module. All Hooked holders of one module share one registry.
template <class Module>
class Hooked : public torch::nn::ModuleHolder<typename detail::ImplOf<Module>::type> {
 public:
  using Impl = typename detail::ImplOf<Module>::type;

 private:
  using Holder = torch::nn::ModuleHolder<Impl>;

 public:
  Hooked()
    requires std::default_initializable<Impl>
      : Hooked(std::make_shared<Impl>()) {}
  /// Makes an empty holder, which throws if it is used.
  Hooked(std::nullptr_t) : Holder(nullptr) {}
  Hooked(std::shared_ptr<Impl> module)
      : Holder(module), registry_(module ? detail::Access::of(std::move(module)) : nullptr) {}
  /// If the module has another owner than `holder`, that may be a parent whose member `holder` is.
  /// Such a parent's calls run no hooks, so select() does not count this Hooked.
  Hooked(const Holder& holder) : Holder(nullptr) {
    if (holder.is_empty()) return;
    const bool is_only_owner = holder.ptr().use_count() == 1;
    registry_ = detail::Access::of(this->impl_ = holder.ptr(), is_only_owner);
  }
  /// Constructs the module from these arguments.
  template <class Head, class... Tail>
    requires(!std::convertible_to<Head, std::shared_ptr<Impl>> &&
             !std::derived_from<std::decay_t<Head>, Holder>)
  explicit Hooked(Head&& head, Tail&&... tail)
      : Hooked(std::make_shared<Impl>(std::forward<Head>(head), std::forward<Tail>(tail)...)) {}

  /// As with a pointer, a const holder does not make the module const.
  Impl* operator->() const { return this->ptr().get(); }
  Impl& operator*() const { return *this->ptr(); }

  /// Returns the module's registry, which lives at least as long as this holder refers to it.
  [[nodiscard]] Registry& hooks() const {
    TORCH_CHECK(registry_, "hookchain: this Hooked holder is empty");
    return *registry_;
  }

  /// Calls the module through its hooks. Arguments must be copyable. A reference result is copied.
  template <class... Args>
  auto forward(Args&&... args) const {
    using Result = std::decay_t<decltype(this->impl_->forward(std::forward<Args>(args)...))>;
    if (hooks().empty())
      return static_cast<Result>(this->impl_->forward(std::forward<Args>(args)...));
    return run<Result>(std::index_sequence_for<Args...>(), std::forward<Args>(args)...);
  }

  template <class... Args>
  auto operator()(Args&&... args) const {
    return forward(std::forward<Args>(args)...);
  }

 private:
  template <class Result, std::size_t... Index, class... Args>
  Result run(std::index_sequence<Index...> /*indices*/, Args&&... args) const {
    detail::Frame<Impl, Result, typename detail::Argument<Impl, Index, Args>::type...> frame(
        *this->impl_, {std::forward<Args>(args)...});
    detail::Access::run(*registry_, frame);
    return frame.take_output();
  }

  std::shared_ptr<Registry> registry_;
};

}  // namespace hookchain
