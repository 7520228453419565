// Hooks on the backward pass.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>

#include "hookchain/hook.h"

namespace hookchain {

namespace detail {
struct GradientHook;
}

/// Refers to one gradient hook, and never to another, whatever happens to the tensor. A handle owns
/// nothing, so it may be dropped, copied, or kept after the graph is gone.
class GradientHandle {
 public:
  GradientHandle() = default;
  explicit GradientHandle(std::weak_ptr<detail::GradientHook> hook) : hook_(std::move(hook)) {}

  /// Returns false if the hook is already gone. Thread-safe, and may be called from any hook.
  bool remove() const;

 private:
  std::weak_ptr<detail::GradientHook> hook_;
};

/// Returns a new gradient of the same shape, type and device, or an undefined tensor for no change.
using GradientFunction = std::function<at::Tensor(const at::Tensor& gradient)>;

/// Calls `function` in each backward pass with the gradient of the value that `tensor` has now. A
/// tensor's hooks run oldest first. They may add and remove hooks, but such an edit does not affect
/// the run of that tensor's hooks that is in progress.
///
/// If `tensor` is a view, and the view or its base is later changed in place, the hook receives the
/// view's part of the base's gradient from before the change. This does not apply to a view with
/// another dtype, such as view_as_real. Throws std::invalid_argument if `function` is empty or no
/// gradient can reach the tensor, as with a view that was made under NoGradGuard.
GradientHandle on_gradient(const at::Tensor& tensor, GradientFunction function);

/// Returns a new gradient for the input, or an undefined tensor for no change.
using BackwardFunction =
    std::function<at::Tensor(const at::Tensor& grad_input, const at::Tensor& grad_output)>;

/// Returns a module hook. Each backward pass through a call of the module calls `function` with the
/// gradients of the call's first tensor argument and first tensor output. `grad_input` is undefined
/// if the argument requires no gradient. The module and later operations may work in place. The
/// call's graph owns the callback, so it runs even if the hook was removed after the call.
std::shared_ptr<Hook> backward(BackwardFunction function);

}  // namespace hookchain
