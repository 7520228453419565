// What a module computes with in place of a weight: its values on another device, or rounded.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "leftover.h"
#include "write_watch.h"

namespace hookchain::detail {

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
