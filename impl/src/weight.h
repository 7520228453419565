// Tracks the device and type of one weight. Hooks do not move tensors themselves. They hold leases
// on a Weight, which counts the leases and puts its tensors in the state that they require. So
// hooks can be combined in any order, and a tied weight is neither copied twice nor released early.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace hookchain::detail {

/// Runs its undo functions in reverse order when it is destroyed or assigned to.
class [[nodiscard]] Lease {
 public:
  Lease() = default;
  Lease(Lease&& other) noexcept : undos_(std::exchange(other.undos_, {})) {}
  Lease& operator=(Lease other) noexcept {
    undos_.swap(other.undos_);
    return *this;
  }
  ~Lease();

  void add(std::function<void()> undo) { undos_.push_back(std::move(undo)); }

 private:
  std::vector<std::function<void()>> undos_;
};

/// The effect of a method that takes a lease lasts until the lease ends. The undo is added to the
/// lease before the change is made, so an exception leaves the counts consistent.
class Weight : public std::enable_shared_from_this<Weight> {
 public:
  /// Returns the tensor's Weight. A new tensor shares one of `others` if it is the same view.
  static std::shared_ptr<Weight> of(const at::Tensor& tensor,
                                    const std::vector<std::shared_ptr<Weight>>& others);
  explicit Weight(const at::Tensor& tensor);
  ~Weight();

  /// Stores the weight on the host while it is not in use.
  void offload(Lease& lease, bool pinned);
  /// Stores the weight as `type` while it is not in use.
  void store_as(Lease& lease, at::ScalarType type, bool keep_exact);
  /// Keeps a copy on `device`. If the copy is new and `stream` is set, it is made on that stream.
  void hold(Lease& lease, at::Device device, std::optional<c10::Stream> stream = std::nullopt);
  /// Points the tensors at the copy on `device`. The latest use wins. `changes` means that they may
  /// be modified without their version counters showing it.
  void use(Lease& lease, at::Device device, bool changes);
  /// Converts the tensors back to their original type.
  void widen(Lease& lease);

  [[nodiscard]] bool is_floating() const {
    return at::isFloatingType(home_.dtype().toScalarType());
  }

 private:
  struct Copy {
    at::Device device;
    std::size_t users = 0;
    at::Tensor tensor{};
    /// Set for a copy that was made on a side stream. Its freed memory returns to that stream.
    std::optional<c10::Stream> stream{};
    std::optional<c10::Event> made{};
  };

  /// Calls `change(1)` now, and `change(-1)` when the lease ends.
  template <class Change>
  void lend(Lease& lease, Change change);
  std::list<Copy>::iterator copy_on(at::Device device);
  static void retire(Copy& copy);
  /// If other code has modified the tensors, stores their current values as the weight.
  void notice_changes();
  /// Updates the stored tensor, the copies and the module's tensors to match the lease counts.
  void settle();
  void restock(const at::Tensor& source);

  std::vector<at::Tensor> tensors_;
  std::vector<std::uint32_t> versions_;
  at::TensorOptions home_;

  at::Tensor stored_;
  at::Tensor exact_;
  std::list<Copy> copies_;
  /// The data that the tensors point at, and the tensor that it was converted from.
  at::Tensor shown_;
  at::Tensor source_;
  bool changed_ = false;

  int offloads_ = 0;
  int pins_ = 0;
  int casts_ = 0;
  int widenings_ = 0;
  at::ScalarType storage_type_ = at::kFloat;
  bool keeps_exact_ = false;
  bool pinned_ = false;
  /// The devices on which the weight is in use, with the latest last.
  std::vector<at::Device> uses_;
};

}  // namespace hookchain::detail
