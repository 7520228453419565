// A weight's temporary that has outlived its call, because someone kept a view of it.
//
// With no hooks, that would be a view of the weight itself. So what is written to it must reach the
// weight, and later calls must use the same memory. By the time that the last view dies, LibTorch
// can no longer say whether it was written, so a leftover keeps its values to compare with.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>

namespace hookchain::detail {

/// Returns `real` with the elements in which `now` differs from `before`. The other elements keep
/// their exact values, although `now` may show them rounded.
at::Tensor with_changes(const at::Tensor& real, const at::Tensor& before, const at::Tensor& now);

class Leftover : public std::enable_shared_from_this<Leftover> {
 public:
  /// The views of `temporary` own the result. `source_type` is the type that it was copied from.
  static std::shared_ptr<Leftover> of(const at::Tensor& temporary, const at::Tensor& real,
                                      at::ScalarType source_type);
  ~Leftover();

  /// Returns whether anything had been written.
  bool write_back();
  /// If `fresh` was made as this temporary was, takes its values and returns a tensor to use in its
  /// place. Otherwise returns an undefined tensor.
  at::Tensor stand_in_for(const at::Tensor& fresh, at::ScalarType source_type);

 private:
  /// Returns a pointer to the memory that keeps this object alive.
  c10::DataPtr share(const at::Tensor& temporary);

  at::Tensor real_;
  at::Tensor now_;
  at::Tensor before_;
  at::ScalarType source_type_ = at::kFloat;
};

}  // namespace hookchain::detail
