// Tracks the device and type of one weight. Hooks do not move tensors themselves. They hold leases
// on a Weight, which counts the leases and puts its tensors in the state that they require. So
// hooks can be combined in any order, and a tied weight is neither copied twice nor released early.
//
// Between calls the module's tensors show the stored tensor, so writes go straight to it. During a
// call they may show a temporary, on another device or in another type, whose changes are written
// back. weight.cpp does that, and weight_graph.cpp has what autograd and returned views need.
#pragma once

#include <ATen/core/Tensor.h>

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "device_copy.h"
#include "hookchain/saved.h"
#include "lease.h"

namespace hookchain::detail {

/// The effect of a method that takes a lease lasts until the lease ends. The undo is added to the
/// lease before the change is made, so an exception leaves the counts consistent. Each Weight has a
/// lock of its own, because a backward pass reaches it from autograd's threads.
class Weight : public std::enable_shared_from_this<Weight> {
 public:
  /// Returns the tensor's Weight. A new tensor shares one of `others` if it is the same view.
  static std::shared_ptr<Weight> of(const at::Tensor& tensor,
                                    const std::vector<std::shared_ptr<Weight>>& others);
  /// Whether a hook has moved or converted the tensor for the present call.
  static bool is_on_loan(const at::Tensor& tensor);
  explicit Weight(const at::Tensor& tensor);
  ~Weight();

  /// Stores the weight on the host, or on `device`, which wins if both are asked for.
  void offload(Lease& lease, bool pinned);
  void keep_on(Lease& lease, at::Device device);
  /// Stores the weight as `type`, except while it has a gradient.
  void store_as(Lease& lease, at::ScalarType type, bool keep_exact);
  /// Stores the weight as if it had no hooks. Its device and type may then be changed.
  void restore(Lease& lease);

  /// Keeps a copy on `device`. If the copy is new and `stream` is set, it is made on that stream.
  void hold(Lease& lease, at::Device device, std::optional<c10::Stream> stream = std::nullopt);
  /// Points the tensors at the copy on `device`. The latest use wins. `changes` means that kernels
  /// may modify them without their version counters showing it.
  void use(Lease& lease, at::Device device, bool changes);
  /// Gives the tensors their own type again, with values that are rounded to the storage type.
  void widen(Lease& lease);

  /// Returns the values that the weight would have with no hooks, in that type and on that device.
  at::Tensor plain();

  /// If `saved` is part of the temporary, returns a way to make it again for the backward pass.
  Unpack pack(const at::Tensor& saved);
  /// If a module's output is part of the temporary, replaces it with one that outlives the call.
  void release_into(at::Tensor& output);

  [[nodiscard]] bool is_floating() const { return at::isFloatingType(type_); }

 private:
  struct Copy {
    at::Device device;
    std::optional<c10::Stream> stream{};
    std::size_t users = 0;
    std::optional<DeviceCopy> made{};
  };
  struct Form {
    at::Device device;
    at::ScalarType type;
    bool is_pinned = false;
    bool operator==(const Form&) const = default;
  };
  /// Notices `data()`, through which a tensor can be changed behind its version counter.
  struct AliasWatch final : c10::BackendMeta {
    c10::intrusive_ptr<c10::BackendMeta> clone(
        const c10::intrusive_ptr<c10::BackendMeta>& self) const override;
    mutable std::atomic<bool> has_seen_one = false;
  };
  struct ReturnedView;

  // weight.cpp
  /// Takes in what other code has changed, calls `change`, and updates the tensors.
  void update(const std::function<void()>& change);
  /// Calls `change(1)` now, and `change(-1)` when the lease ends.
  void lend(Lease& lease, const std::function<void(int)>& change);
  std::list<Copy>::iterator copy_on(at::Device device);
  void notice_changes();
  /// Makes `now` the weight. Elements that only differ by the cast's rounding stay exact.
  void adopt(const at::Tensor& now);
  [[nodiscard]] at::Tensor with_exact_values(const at::Tensor& now) const;
  [[nodiscard]] Form form_due() const;
  void store(const at::Tensor& exact);
  void settle(bool records_graph);
  void watch_for_aliases();

  // weight_graph.cpp
  [[nodiscard]] bool has_gradient() const;
  void move_gradients();
  /// Points the tensors at shown_. With `records_graph`, gradients lead from there to the weight.
  void show(bool records_graph);
  void connect(const at::Tensor& tensor);
  /// Returns a function that makes a new temporary like the present one, from the latest values.
  std::function<at::Tensor()> remaker();
  void take_changes_from(ReturnedView& view);

  std::recursive_mutex mutex_;
  std::vector<at::Tensor> tensors_;
  std::vector<std::uint32_t> versions_;
  c10::intrusive_ptr<AliasWatch> aliases_ = c10::make_intrusive<AliasWatch>();
  std::vector<std::weak_ptr<ReturnedView>> returned_;
  /// Where the weight would be with no hooks, and its type.
  at::Device home_;
  at::ScalarType type_;

  at::Tensor stored_;
  bool is_pinned_ = false;
  /// On the host. It is defined only while stored_ has the storage type.
  at::Tensor exact_;
  std::list<Copy> copies_;
  /// The data that the tensors point at, and the tensor that it was converted from.
  at::Tensor shown_;
  at::Tensor source_;
  bool is_shown_rounded_ = false;
  bool may_have_changed_ = false;
  /// The device and type for which the tensors' gradient accumulators were made.
  Form accumulates_as_{home_, type_};
  bool expects_gradient_ = false;

  int offloads_ = 0;
  int pins_ = 0;
  int casts_ = 0;
  int restores_ = 0;
  int widenings_ = 0;
  at::ScalarType storage_type_ = at::kFloat;
  bool keeps_exact_ = false;
  /// The devices of keep_on() and of use(), with the latest last.
  std::vector<at::Device> residences_;
  std::vector<at::Device> uses_;
};

}  // namespace hookchain::detail
