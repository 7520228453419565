// Where one weight is, and in what type. Hooks do not move tensors themselves: they hold leases on
// a Weight, which counts them and points its tensors at what they add up to. That is why hooks
// compose in any order, and why a tie is neither copied twice nor released early.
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

/// Undoes things, last first, when it is destroyed or assigned to.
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

/// Each method that takes a lease adds its own undoing to it, before anything can throw.
class Weight : public std::enable_shared_from_this<Weight> {
 public:
  /// The tensor's one Weight. If it has none, it joins any of `others` that is the same view.
  static std::shared_ptr<Weight> of(const at::Tensor& tensor,
                                    const std::vector<std::shared_ptr<Weight>>& others);
  explicit Weight(const at::Tensor& tensor);
  ~Weight();

  /// At rest it is on the host.
  void offload(Lease& lease, bool pinned);
  /// At rest it has that type.
  void store_as(Lease& lease, at::ScalarType type, bool keep_exact);
  /// The device has a copy, made on `stream` if there is one and it is the first.
  void hold(Lease& lease, at::Device device, std::optional<c10::Stream> stream = std::nullopt);
  /// The tensors are that copy, until a later use. `changes`: they may change with no sign of it.
  void use(Lease& lease, at::Device device, bool changes);
  /// The tensors have their own type.
  void widen(Lease& lease);

  [[nodiscard]] bool is_floating() const {
    return at::isFloatingType(home_.dtype().toScalarType());
  }

 private:
  struct Copy {
    at::Device device;
    std::size_t users = 0;
    at::Tensor tensor{};
    /// For one that was made on a side stream, which is where its memory goes back to.
    std::optional<c10::Stream> stream{};
    std::optional<c10::Event> made{};
  };

  /// Makes a change now and its opposite when the lease ends. `change` is given 1 or -1.
  template <class Change>
  void lend(Lease& lease, Change change);
  std::list<Copy>::iterator copy_on(at::Device device);
  static void retire(Copy& copy);
  /// Takes what the tensors hold now for the truth, if someone has changed them.
  void notice_changes();
  /// Brings the stored tensor, the copies and the tensors into line with the counts.
  void settle();
  void restock(const at::Tensor& source);

  std::vector<at::Tensor> tensors_;
  std::vector<std::uint32_t> versions_;
  at::TensorOptions home_;

  at::Tensor stored_;
  at::Tensor exact_;
  std::list<Copy> copies_;
  /// What the tensors point at, and what that was made from.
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
  /// The devices on which it is in use, the latest last.
  std::vector<at::Device> uses_;
};

}  // namespace hookchain::detail
