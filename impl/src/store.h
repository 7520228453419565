// Where a weight's real values are between calls, and the copies that are cached of them.
#pragma once

#include <ATen/core/Tensor.h>

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "temporary.h"
#include "tensor_memory.h"
#include "write_watch.h"

namespace hookchain::detail {

/// What the attached hooks ask of a weight.
struct Needs {
  /// The weight stays on this device, even if another hook offloads it.
  std::optional<at::Device> residence{};
  bool is_offloaded = false;
  bool is_pinned = false;
  /// The weight is kept for its module in this type, and the real values go to the host.
  std::optional<at::ScalarType> cast{};
  bool operator==(const Needs&) const = default;
};

/// Like Tensor::set_data(), but takes the gradient to the new device too.
void give_data(const at::Tensor& tensor, const at::Tensor& data);

/// The user may replace a tensor's memory at any time, as to() and load() do. So a store does not
/// own that memory, and a tensor that has left it gets a new store. Not thread-safe.
class Store {
 public:
  /// `earlier` is the store that the tensor has left, if any.
  Store(const at::Tensor& real, const Store* earlier);

  /// Whether the tensor views just this store's elements, in any arrangement.
  [[nodiscard]] bool holds(const at::Tensor& tensor) const;
  /// Moves the values to where `needs` puts them. `tensors` are those that it holds, and none of
  /// them may be showing a temporary.
  void settle(std::span<const at::Tensor> tensors, Needs needs);
  /// Says where the arguments of a cast module are. Its weights are on the host already, so a to()
  /// of the host leaves no trace on them, and the arguments are our only way to hear of it.
  void follow_arguments(bool are_on_host);

  [[nodiscard]] at::Device device() const { return device_; }
  [[nodiscard]] const Needs& needs() const { return needs_; }
  /// Returns the device that keeps the weight for its module between calls.
  [[nodiscard]] at::Device place() const;
  /// Whether a call on that device can use the real values as they are.
  [[nodiscard]] bool can_serve(const at::Tensor& real, at::Device device) const {
    return real.device() == device && !is_cast(real);
  }
  /// Returns a temporary with the latest values. Whoever asks while it lives gets the same one.
  std::shared_ptr<Temporary> temporary(const at::Tensor& real, at::Device device,
                                       std::optional<c10::Stream> side);
  const at::Tensor& open(Temporary& temporary) { return temporary.open(leftovers_); }
  void close(Temporary& temporary, bool was_replaced);

  /// Drops the caches if the values may have changed. Returns false if there is no way to know.
  bool notice_writes();
  /// Grows with each change of the values that has been noticed.
  [[nodiscard]] std::uint64_t edition() const { return edition_; }

 private:
  struct Site {
    std::shared_ptr<WriteWatch> watch;
    Layout layout;
    at::ScalarType type;
    bool is_dense;
    c10::VariableVersion version;
  };

  [[nodiscard]] bool is_cast(const at::Tensor& real) const {
    return rounds_ && needs_.cast && needs_.cast != real.scalar_type();
  }
  void drop_caches();
  void look_at(const at::Tensor& real);
  void move(std::span<const at::Tensor> tensors, const at::Tensor& moved);
  const at::Tensor& small_copy(const at::Tensor& real);

  /// Empty for a tensor with no storage, such as a sparse one.
  std::optional<Site> site_;
  at::Device device_;
  bool is_pinned_ = false;
  /// The watch's count when the caches were made. It is empty until the watch is needed.
  std::optional<std::uint64_t> writes_;
  std::uint64_t edition_ = 0;

  /// Where the weight would be with no hooks, unless its module has since been called on the host.
  at::Device home_;
  bool runs_on_host_ = false;
  Needs needs_;
  bool rounds_ = true;

  at::Tensor small_;
  /// A cast keeps its temporary between calls where making it anew would save little or nothing.
  std::shared_ptr<Temporary> ready_;
  std::vector<std::weak_ptr<Temporary>> temporaries_;
  Leftovers leftovers_;
};

}  // namespace hookchain::detail
