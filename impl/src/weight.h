// One parameter or buffer that hooks place or cast.
//
// Between calls the tensor is the real weight, so no reader or writer needs any help. During a call
// it shows a Temporary, whose changes are written back. Hooks do not swap the two themselves. They
// hold leases, and the Weight shows what those require together. So hooks can be combined in any
// order, and a tied weight is neither copied twice nor released early.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/function.h>

#include <atomic>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "hookchain/saved.h"
#include "lease.h"
#include "store.h"

namespace hookchain::detail {

class Weight;
using Weights = std::vector<std::shared_ptr<Weight>>;

/// Thread-safe. The effect of a method that takes a lease lasts until the lease ends, and the
/// Weight must outlive that. If the method throws, ending the lease still puts everything back.
class Weight {
 public:
  /// Returns the tensor's one Weight. A new one is tied to any that has the same elements.
  static std::shared_ptr<Weight> of(const at::Tensor& tensor);
  ~Weight();

  /// Throws std::invalid_argument if the weight is cast to another type already.
  void claim(Lease& lease, const Needs& needs);
  /// Keeps a temporary on `device`. If that is new and `side` is set, it is copied on that stream.
  void hold(Lease& lease, at::Device device, std::optional<c10::Stream> side);
  /// Shows the weight on `device`. The latest use wins.
  void use(Lease& lease, at::Device device);
  /// Shows a cast weight, rounded. `are_on_host` is about the call's tensors, if it has any.
  void widen(Lease& lease, std::optional<bool> are_on_host);
  /// Keeps `other` on the same device as the real weight, for as long as no hook claims it.
  void lead(const std::shared_ptr<Weight>& other);
  /// Returns how often the user has been found to have moved the weight.
  [[nodiscard]] std::uint64_t moves() const { return moves_; }
  /// Puts the weight back where its hooks want it, if the user has moved it.
  void put_back();
  /// Rounds the real values of a cast weight to its smaller type, for good.
  void round();

  /// If `saved` is part of the temporary, returns a way to make it again for the backward pass.
  Unpack pack(const at::Tensor& saved);
  /// If a module's output is part of the temporary, makes it fit to outlive the call.
  void release_into(at::Tensor& output);
  /// Returns a number that grows when the user writes to the weight or replaces its values.
  std::uint64_t edition();

 private:
  /// Tensors that began at one place in memory. They share a store while their elements do.
  struct Tie {
    std::optional<c10::weak_intrusive_ptr<c10::StorageImpl>> origin;
    std::recursive_mutex mutex{};
    std::vector<Weight*> weights{};
    /// The tensors that no hook manages any more. They must still go wherever the others go.
    std::vector<at::Tensor> unmanaged{};
    /// A claim has changed while the weight was in use.
    bool is_unsettled = false;
  };

  explicit Weight(const at::Tensor& tensor);

  /// Calls `change` under the lock, and then makes the tensor show what is due.
  template <class Change>
  void update(const Change& change);
  [[nodiscard]] bool is_in_use() const { return !uses_.empty() || widenings_ > 0; }
  /// Takes in what the user has done to the tensor, and then meets the claims if nothing is in use.
  void settle();
  void follow_tensor();
  [[nodiscard]] std::optional<at::Device> device_due() const;
  void swap_in(at::Device device, bool records_graph);
  void swap_out();

  at::Tensor tensor_;
  std::shared_ptr<Tie> tie_;
  std::shared_ptr<Store> store_;
  std::list<Needs> claims_;
  std::weak_ptr<Weight> follower_;
  /// The devices of use(), with the latest last.
  std::vector<at::Device> uses_;
  int widenings_ = 0;
  std::atomic<std::uint64_t> moves_ = 0;

  /// These are set while the tensor shows a temporary.
  std::shared_ptr<Temporary> temporary_;
  at::Tensor real_;
  at::Tensor shown_;
  bool is_connected_ = false;
  decltype(torch::autograd::Edge::function) accumulator_;
};

}  // namespace hookchain::detail
