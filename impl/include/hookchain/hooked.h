// A module handle whose calls run hooks. torch::nn::Module has no virtual forward, so the caller
// has to go through something that does.
#pragma once

#include <torch/nn/module.h>
#include <torch/nn/pimpl.h>

#include <memory>
#include <type_traits>
#include <utility>

#include "hookchain/detail/frame.h"
#include "hookchain/registry.h"

namespace hookchain {

namespace detail {
template <class Module>
struct ImplOf {
  using type = Module;
};
template <class Holder>
  requires requires { typename Holder::ContainedType; }
struct ImplOf<Holder> {
  using type = typename Holder::ContainedType;
};
}  // namespace detail

/// Use it in place of a module holder: `Hooked<torch::nn::Linear> fc = register_module(...)`. The
/// parent registers the plain module, so parameter names do not change.
///
/// `fc(x)` and `fc.forward(x)` run the hooks. `fc->forward(x)` does not, nor does a call through
/// any other holder of the module. All Hooked handles of one module share one registry.
template <class Module>
class Hooked {
 public:
  using Impl = typename detail::ImplOf<Module>::type;

  /// Empty. Using it throws.
  Hooked(std::nullptr_t = nullptr) {}
  Hooked(std::shared_ptr<Impl> module)
      : module_(std::move(module)), registry_(module_ ? Registry::of(module_) : nullptr) {}
  Hooked(const torch::nn::ModuleHolder<Impl>& holder) : Hooked(holder.ptr()) {}

  [[nodiscard]] const std::shared_ptr<Impl>& ptr() const {
    TORCH_CHECK(module_, "hookchain: this Hooked handle is empty");
    return module_;
  }
  Impl* operator->() const { return ptr().get(); }
  Impl& operator*() const { return *ptr(); }

  [[nodiscard]] Registry& hooks() const {
    static_cast<void>(ptr());
    return *registry_;
  }

  /// Arguments must be copyable, and reach the module's forward as const references.
  template <class... Args>
  auto forward(const Args&... args) const {
    using Result = std::decay_t<decltype(module_->forward(args...))>;
    static_assert(!std::is_void_v<Result>, "a hooked forward must return a value");
    if (hooks().empty()) return Result(module_->forward(args...));
    detail::Frame<Impl, Result, std::decay_t<const Args>...> frame(*module_, {args...});
    registry_->run(frame);
    return frame.take_output();
  }

  template <class... Args>
  auto operator()(const Args&... args) const {
    return forward(args...);
  }

 private:
  std::shared_ptr<Impl> module_;
  std::shared_ptr<Registry> registry_;
};

}  // namespace hookchain
