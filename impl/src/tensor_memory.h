// Helpers for working on a tensor's memory.
#pragma once

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

namespace hookchain::detail {

/// Records no graph, and makes inference tensors only if `weight` is one. What a hook makes may
/// outlive the call or become the weight, so it must not take after the caller's mode.
class Untracked {
 public:
  explicit Untracked(const at::Tensor& weight) {
    if (weight.is_inference() != c10::InferenceMode::is_enabled())
      inference_.emplace(weight.is_inference());
    if (c10::GradMode::is_enabled()) no_grad_.emplace();
  }

 private:
  std::optional<c10::InferenceMode> inference_;
  std::optional<c10::NoGradGuard> no_grad_;
};

/// Where a tensor's elements lie in its storage.
struct Layout {
  explicit Layout(const at::TensorBase& tensor)
      : sizes(tensor.sizes()), strides(tensor.strides()), offset(tensor.storage_offset()) {}
  bool operator==(const Layout&) const = default;

  /// Returns the view with this layout of `whole`, whose own first element counts as offset 0.
  [[nodiscard]] at::Tensor in(const at::Tensor& whole) const {
    return whole.as_strided(sizes, strides, whole.storage_offset() + offset);
  }

  c10::DimVector sizes;
  c10::DimVector strides;
  std::int64_t offset;
};

/// Unlike Tensor::is_alias_of(), this also takes tensors with no storage, such as sparse ones.
inline bool share_memory(const at::Tensor& one, const at::Tensor& other) {
  return one.has_storage() && other.has_storage() && one.storage().is_alias_of(other.storage());
}

/// Returns a mask of the elements that are equal, or NaN in both tensors.
inline at::Tensor same_elements(const at::Tensor& one, const at::Tensor& other) {
  return (one == other) | (one.isnan() & other.isnan());
}

/// Like Tensor::equal(), but a NaN equals a NaN, so that it is not taken for a write.
inline bool same_values(const at::Tensor& one, const at::Tensor& other) {
  if (one.equal(other)) return true;
  return one.sizes() == other.sizes() && same_elements(one, other).all().item<bool>();
}

/// Returns `values` with the shape and strides of `model`, which may be a transposed or reshaped
/// view of the memory that they were copied from.
inline at::Tensor arranged_like(const at::Tensor& model, const at::Tensor& values) {
  if (!model.has_storage() || !model.is_non_overlapping_and_dense()) return values;
  if (model.sizes() == values.sizes() && model.strides() == values.strides()) return values;
  return values.as_strided(model.sizes(), model.strides());
}

}  // namespace hookchain::detail
