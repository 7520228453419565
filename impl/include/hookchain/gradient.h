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

/// Stands for one gradient hook and never for another, whatever is done to the tensor. It owns
/// nothing: it may be dropped, copied, or kept after the graph is gone.
class GradientHandle {
 public:
  GradientHandle() = default;
  explicit GradientHandle(std::weak_ptr<detail::GradientHook> hook) : hook_(std::move(hook)) {}

  /// False if there was nothing left to remove. It may be called from any thread, or any hook.
  bool remove() const;

 private:
  std::weak_ptr<detail::GradientHook> hook_;
};

/// Gives another gradient of the same shape, type and device, or an undefined tensor to keep it.
using GradientFunction = std::function<at::Tensor(const at::Tensor& gradient)>;

/// Calls `function` in each backward with the gradient of the value that `tensor` has now. A
/// tensor's hooks run oldest first, as they stood when the first began, and may add and remove
/// hooks.
///
/// If `tensor` is a view, and it or its base is later changed in place, the hook gets its part of
/// the base's gradient from before the change. That does not hold for a view of another type, such
/// as view_as_real. Throws std::invalid_argument if the tensor requires no gradient.
GradientHandle on_gradient(const at::Tensor& tensor, GradientFunction function);

/// Gives another gradient for the input, or an undefined tensor to keep it.
using BackwardFunction =
    std::function<at::Tensor(const at::Tensor& grad_input, const at::Tensor& grad_output)>;

/// A module hook that calls `function` in each backward through a call, with the gradients of the
/// call's first tensor argument and first tensor output. `grad_input` is undefined if the argument
/// requires none. The module may work in place, and so may what follows it. The callback belongs to
/// the call, so it runs even if the hook has been removed since.
std::shared_ptr<Hook> backward(BackwardFunction function);

}  // namespace hookchain
