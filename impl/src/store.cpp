#include "store.h"

#include <c10/util/accumulate.h>

namespace hookchain::detail {

using at::Tensor;

/// Biases and the scales of norms take little room, and converting each would cost a whole kernel.
constexpr std::int64_t longest_ready_vector = 1 << 14;

void give_data(const Tensor& tensor, const Tensor& data) {
  tensor.set_data(data);
  Tensor& gradient = tensor.mutable_grad();
  if (gradient.defined()) gradient = gradient.to(data.device());
}

Store::Store(const Tensor& real, const Store* earlier) : device_(real.device()), home_(device_) {
  look_at(real);
  if (!earlier) return;
  edition_ = earlier->edition_ + 1;
  needs_ = earlier->needs_;
  rounds_ = earlier->rounds_;
  // If the user has moved the weight, it has a new home. Otherwise it is still where hooks put it.
  if (device_ != earlier->device_) return;
  home_ = earlier->home_;
  runs_on_host_ = earlier->runs_on_host_;
}

void Store::look_at(const Tensor& real) {
  device_ = real.device();
  writes_.reset();
  if (!real.has_storage()) return;
  site_ = {WriteWatch::of(real.storage()), Layout(real), real.scalar_type(),
           real.is_non_overlapping_and_dense(), real.unsafeGetTensorImpl()->version_counter()};
}

bool Store::holds(const Tensor& tensor) const {
  if (!site_ || !site_->watch->is_of(tensor) || tensor.scalar_type() != site_->type) return false;
  if (!site_->is_dense) return Layout(tensor) == site_->layout;
  return tensor.is_non_overlapping_and_dense() && tensor.storage_offset() == site_->layout.offset &&
         tensor.numel() == c10::multiply_integers(site_->layout.sizes);
}

at::Device Store::place() const {
  return needs_.residence.value_or(needs_.is_offloaded || runs_on_host_ ? at::kCPU : home_);
}

void Store::follow_arguments(bool are_on_host) {
  if (!needs_.cast || needs_.residence || needs_.is_offloaded || home_.is_cpu()) return;
  if (std::exchange(runs_on_host_, are_on_host) != are_on_host) drop_caches();
}

void Store::settle(std::span<const Tensor> tensors, Needs needs) {
  const Tensor& real = tensors.front();
  if (!site_ || !real.is_floating_point() || needs.cast == real.scalar_type()) needs.cast.reset();
  if (needs.residence) needs.is_offloaded = needs.is_pinned = false;
  if (std::exchange(needs_, needs) != needs) drop_caches();
  rounds_ = rounds_ || !needs.cast;
  for (const auto& link : leftovers_) {
    if (const auto leftover = link.lock()) leftover->write_back();
  }

  const at::Device due = needs.cast ? at::kCPU : place();
  if (device_ != due) move(tensors, real.to(due));
  // Pinning only makes copies faster, so it is not worth parting the weight from another view of
  // its memory, or from memory that the user owns. Pinned memory is scarce, so it is given back.
  const bool pins = needs.is_pinned && !needs.cast;
  if (pins != is_pinned_ && site_ && real.storage().use_count() == tensors.size() &&
      site_->is_dense && notice_writes()) {
    move(tensors, pins ? watchable_pinned_copy(real) : real.clone());
    is_pinned_ = pins;
  }
  if (is_cast(real) && (needs.is_pinned || !place().is_cpu())) small_copy(real);
}

void Store::move(std::span<const Tensor> tensors, const Tensor& moved) {
  const bool was_watched = writes_ && notice_writes();
  for (const Tensor& tensor : tensors) give_data(tensor, arranged_like(tensor, moved));
  drop_caches();
  leftovers_.clear();
  is_pinned_ = false;
  look_at(tensors.front());
  if (was_watched) notice_writes();
}

bool Store::notice_writes() {
  auto writes = site_ ? site_->watch->count() : std::nullopt;
  // If the user has made a lazy clone since a write, the watch takes the memory for unwritten.
  if (writes && site_->version.enabled()) *writes += site_->version.current_version();
  if (writes && writes == writes_) return true;
  if (writes_) ++edition_;
  writes_ = writes;
  drop_caches();
  return writes.has_value();
}

void Store::drop_caches() {
  small_.reset();
  temporaries_.clear();
  ready_.reset();
}

const Tensor& Store::small_copy(const Tensor& real) {
  if (!writes_) notice_writes();
  if (small_.defined()) return small_;
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only a cast weight has one.
  const Tensor small = real.to(*needs_.cast);
  return small_ = needs_.is_pinned ? small.pin_memory() : small.to(place());
}

std::shared_ptr<Temporary> Store::temporary(const Tensor& real, at::Device device,
                                            std::optional<c10::Stream> side) {
  notice_writes();
  std::erase_if(temporaries_, [](const auto& link) { return link.expired(); });
  for (const auto& link : temporaries_) {
    if (auto held = link.lock(); held && held->device() == device) return held;
  }
  const at::ScalarType type = (rounds_ ? needs_.cast : std::nullopt).value_or(real.scalar_type());
  const bool is_small = is_cast(real) && !device.is_cpu();
  auto made = std::make_shared<Temporary>(
      real, is_small ? arranged_like(real, small_copy(real)) : real, type, device, side);
  const bool is_short = real.dim() < 2 && real.numel() <= longest_ready_vector;
  if (is_cast(real) && (!is_small || (is_short && !needs_.is_offloaded))) ready_ = made;
  temporaries_.push_back(made);
  return made;
}

void Store::close(Temporary& temporary, bool was_replaced) {
  const bool is_written = temporary.close(leftovers_, &temporary == ready_.get()) || was_replaced;
  // If each call began with the rounded values again, a forward's small updates would never add up.
  if (is_written && needs_.cast && std::exchange(rounds_, false)) drop_caches();
  if (temporary.has_leftover()) ready_.reset();  // A leftover must end with its last view.
}

}  // namespace hookchain::detail
