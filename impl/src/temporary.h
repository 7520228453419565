// What a module computes with in place of a weight: its values on another device, or rounded.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "write_watch.h"

namespace hookchain::detail {

/// A weight's temporary that has outlived its call, because someone kept a view of it.
///
/// With no hooks, that would be a view of the weight itself. So what is written to it must reach
/// the weight, and later calls must use the same memory. By the time that the last view dies,
/// LibTorch can no longer say whether it was written, so a leftover keeps its values to compare
/// with.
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

using Leftovers = std::vector<std::weak_ptr<Leftover>>;

/// Its memory belongs to the stream that is current when it is made, like any temporary of a
/// forward. So a view of it stays valid on that stream for as long as the view exists.
class Temporary {
 public:
  /// Starts copying `source` to the device, on `side` if that is set. `source` is `real` itself, or
  /// its copy in `type`, to which the values are rounded.
  Temporary(at::Tensor real, at::Tensor source, at::ScalarType type, at::Device device,
            std::optional<c10::Stream> side);
  /// Waits until the copying has ended, but not for the kernels that use the copy.
  ~Temporary();

  [[nodiscard]] at::Device device() const { return copied_.device(); }
  [[nodiscard]] bool has_leftover() const { return leftover_ != nullptr; }
  /// Returns the values in the weight's own type. Call close() once for each call of this.
  const at::Tensor& open(Leftovers& leftovers);
  /// Makes the current stream wait for the values. open() does so too.
  void wait();
  /// Takes what was written to the real weight, and adds to `leftovers` if a view is still in use.
  /// Returns whether anything was written. Rounded values are freed, unless `keeps_values` is set.
  bool close(Leftovers& leftovers, bool keeps_values);

  /// Returns what `real` becomes if a forward replaces its values with `now`.
  [[nodiscard]] at::Tensor replaced_by(const at::Tensor& real, const at::Tensor& now) const;
  /// Returns a function that makes the values again, as they were before any write.
  [[nodiscard]] std::function<at::Tensor()> maker() const;
  bool may_be_written() { return !watch_ || !writes_ || watch_->count() != writes_; }

 private:
  [[nodiscard]] bool is_rounded() const { return type_ != real_.scalar_type(); }
  /// Gives the values up to the allocator, which must first hear of the streams that read them.
  void let_go();

  at::Tensor real_;
  at::Tensor source_;
  at::ScalarType type_;
  at::Tensor copied_;
  /// Marks the end of a copy that went on after the constructor had returned.
  std::optional<c10::Event> arrival_;

  at::Tensor values_;
  std::size_t opened_ = 0;
  /// The first is the stream on which the values were opened.
  c10::SmallVector<c10::Stream, 1> readers_;
  std::optional<WriteWatch> watch_;
  std::optional<std::uint64_t> writes_;
  std::shared_ptr<Leftover> leftover_;
};

}  // namespace hookchain::detail
