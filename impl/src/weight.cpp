#include "weight.h"

#include <c10/util/hash.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <stdexcept>

#include "directory.h"

namespace hookchain::detail {
namespace {

namespace autograd = torch::autograd;
using at::Tensor;

/// Says that `temporary` has been computed from `weight`. While a trainable tensor shows a
/// temporary on another device, it is the output of this node. So its gradient goes to where the
/// real weight is, and the graph never needs the temporary.
struct StandsFor : autograd::Function<StandsFor> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& weight,
                        const Tensor& temporary) {
    context->saved_data["weight"] = weight;
    context->saved_data["device"] = weight.device();
    return temporary.variable_data();
  }
  static autograd::variable_list backward(autograd::AutogradContext* context,
                                          const autograd::variable_list& gradients) {
    const Tensor& weight = context->saved_data["weight"].toTensor();
    const at::Device device = context->saved_data["device"].toDevice();
    TORCH_CHECK(weight.device() == device && weight.dtype() == gradients[0].dtype(),
                "hookchain: a weight was moved or converted between the forward and the backward "
                "pass. Run the forward again.");
    return {gradients[0].to(device), Tensor()};
  }
};

/// The kind of pointer differs between LibTorch's releases.
using WeakNode = decltype(autograd::AutogradMeta::grad_accumulator_);

}  // namespace

std::shared_ptr<Weight> Weight::of(const Tensor& tensor) {
  static auto* const all = new Directory<Weight>;
  return all->find_or_make(tensor.unsafeGetTensorImpl(), [&] { return new Weight(tensor); });
}

Weight::Weight(const Tensor& tensor) : tensor_(tensor) {
  using Place = std::pair<const void*, std::int64_t>;
  static auto* const ties = new Directory<Tie, Place, c10::hash<Place>>;
  tie_ =
      !tensor.has_storage()
          ? std::make_shared<Tie>()
          : ties->find_or_make({tensor.storage().unsafeGetStorageImpl(), tensor.storage_offset()},
                               [&] { return new Tie{tensor.storage().getWeakStorageImpl()}; });
  const std::lock_guard lock(tie_->mutex);
  follow_tensor();
  tie_->weights.push_back(this);
  std::erase_if(tie_->unmanaged, [&](const Tensor& other) { return other.is_same(tensor); });
}

Weight::~Weight() {
  const std::lock_guard lock(tie_->mutex);
  std::erase(tie_->weights, this);
  tie_->unmanaged.push_back(tensor_);
}

template <class Change>
void Weight::update(const Change& change) {
  const std::lock_guard lock(tie_->mutex);
  const bool records_graph = c10::GradMode::is_enabled();
  const Untracked untracked(tensor_);
  change();
  const std::optional<at::Device> due = device_due();
  if (temporary_ && due != temporary_->device()) swap_out();
  if (temporary_) temporary_->wait();  // Another thread may have made it, on another stream.
  if (!temporary_ && due) swap_in(*due, records_graph);
  if (tie_->is_unsettled) settle();
}

void Weight::claim(Lease& lease, const Needs& needs) {
  update([&] {
    for (const Needs& other : claims_) {
      if (!needs.cast || !other.cast || other.cast == needs.cast) continue;
      throw std::invalid_argument(std::string("hookchain: a weight is already stored as ") +
                                  c10::toString(*other.cast));
    }
    lease.add([this, own = claims_.insert(claims_.end(), needs)] {
      update([&] {
        claims_.erase(own);
        tie_->is_unsettled = true;
      });
    });
    tie_->is_unsettled = true;
  });
}

void Weight::hold(Lease& lease, at::Device device, std::optional<c10::Stream> side) {
  update([&] {
    settle();
    // If writes cannot be noticed, an early copy could not be trusted when its turn came.
    const Tensor real = temporary_ ? real_ : tensor_.variable_data();
    if (store_->can_serve(real, device) || !store_->notice_writes()) return;
    lease.add([held = store_->temporary(real, device, side)] {});
  });
}

void Weight::use(Lease& lease, at::Device device) {
  update([&] {
    settle();
    uses_.push_back(device);
    lease.add([this, device] {
      update([&] { uses_.erase(std::find(uses_.rbegin(), uses_.rend(), device).base() - 1); });
    });
  });
}

void Weight::widen(Lease& lease, std::optional<bool> are_on_host) {
  update([&] {
    settle();
    if (are_on_host && !is_in_use()) store_->follow_arguments(*are_on_host);
    ++widenings_;
    lease.add([this] { update([&] { --widenings_; }); });
  });
}

void Weight::lead(const std::shared_ptr<Weight>& other) {
  update([&] { follower_ = other; });
}

void Weight::put_back() {
  update([&] { settle(); });
}

void Weight::round() {
  update([&] {
    if (const auto type = store_->needs().cast) tensor_.copy_(tensor_.to(*type));
  });
}

std::uint64_t Weight::edition() {
  std::uint64_t edition = 0;
  update([&] {
    settle();
    store_->notice_writes();
    // The version counter is all that there is for memory that cannot be watched.
    edition = store_->edition() + (tensor_.is_inference() ? 0 : tensor_._version());
    if (const auto follower = follower_.lock()) edition += 1 + follower->edition();
  });
  return edition;
}

void Weight::follow_tensor() {
  if (temporary_ || (store_ && store_->holds(tensor_))) return;
  if (store_ && tensor_.device() != store_->device()) ++moves_;
  const auto tied = std::ranges::find_if(
      tie_->weights, [&](auto* other) { return other->store_->holds(tensor_); });
  store_ = tied == tie_->weights.end() ? std::make_shared<Store>(tensor_, store_.get())
                                       : (*tied)->store_;
}

void Weight::settle() {
  for (Weight* weight : tie_->weights) weight->follow_tensor();
  if (std::ranges::any_of(tie_->weights, &Weight::is_in_use)) return;
  tie_->is_unsettled = false;
  Needs needs;
  c10::SmallVector<Tensor, 2> tensors;
  for (const Weight* weight : tie_->weights) {
    if (weight->store_ != store_) continue;
    tensors.push_back(weight->tensor_);
    for (const Needs& claim : weight->claims_) {
      if (claim.residence) needs.residence = claim.residence;
      if (claim.cast) needs.cast = claim.cast;
      needs.is_offloaded |= claim.is_offloaded;
      needs.is_pinned |= claim.is_pinned;
    }
  }
  for (const Tensor& tensor : tie_->unmanaged) {
    if (store_->holds(tensor)) tensors.push_back(tensor);
  }
  store_->settle({tensors.data(), tensors.size()}, needs);
  const auto follower = follower_.lock();
  if (!follower) return;
  follower->update([&] {
    const Tensor& other = follower->tensor_;
    if (follower->claims_.empty() && other.device() != tensor_.device())
      give_data(other, other.to(tensor_.device()));
  });
}

std::optional<at::Device> Weight::device_due() const {
  const Needs& needs = store_->needs();
  // A resident weight waits for its cast module, or one hook on the root would widen them all.
  if (needs.cast && needs.residence && widenings_ == 0) return std::nullopt;
  if (!uses_.empty()) return uses_.back();
  // An offloaded weight is widened only once it has reached the device.
  if (needs.cast && !needs.is_offloaded && widenings_ > 0) return store_->place();
  return std::nullopt;
}

void Weight::swap_in(at::Device device, bool records_graph) {
  follow_tensor();
  if (store_->can_serve(tensor_, device)) return;
  Tensor real = tensor_.variable_data();
  auto temporary = store_->temporary(real, device, std::nullopt);
  shown_ = arranged_like(tensor_, store_->open(*temporary));
  real_ = std::move(real);
  temporary_ = std::move(temporary);
  is_connected_ = records_graph && device != real_.device() && tensor_.is_leaf() &&
                  tensor_.requires_grad() && !tensor_.is_inference();
  Tensor output;
  if (is_connected_) {
    const c10::AutoGradMode recording(true);
    output = StandsFor::apply(tensor_, shown_);
  }
  accumulator_ = autograd::impl::try_get_grad_accumulator(tensor_);
  tensor_.set_data(shown_);
  if (is_connected_)
    autograd::impl::set_gradient_edge(tensor_, autograd::impl::gradient_edge(output));
}

void Weight::swap_out() {
  const auto temporary = std::exchange(temporary_, nullptr);
  const bool is_kept = share_memory(tensor_, shown_) && tensor_.dtype() == shown_.dtype() &&
                       Layout(tensor_) == Layout(shown_);
  const Tensor replacement = is_kept ? Tensor() : tensor_.variable_data();
  shown_.reset();
  // The real weight comes back first, so that it is in place even if the rest throws.
  const Tensor real = std::exchange(real_, {});
  tensor_.set_data(real);
  if (is_connected_) autograd::impl::set_gradient_edge(tensor_, {});
  // set_data forgets the accumulator, and all uses of a weight in one graph must lead to one.
  if (const auto accumulator = std::exchange(accumulator_, {}))
    autograd::impl::set_grad_accumulator(tensor_, WeakNode(accumulator));
  if (replacement.defined()) tensor_.set_data(temporary->replaced_by(real, replacement));
  store_->close(*temporary, replacement.defined());
}

Unpack Weight::pack(const Tensor& saved) {
  const std::lock_guard lock(tie_->mutex);
  if (!temporary_ || !share_memory(saved, shown_) || saved.dtype() != shown_.dtype()) return {};
  if (temporary_->may_be_written()) return {};
  return [remake = temporary_->maker(), layout = Layout(saved),
          counter = autograd::impl::version_counter(saved), version = saved._version()] {
    TORCH_CHECK(
        counter.current_version() == version,
        "hookchain: a weight that the backward pass needs was changed in place after the forward");
    return layout.in(remake());
  };
}

void Weight::release_into(Tensor& output) {
  const std::lock_guard lock(tie_->mutex);
  if (!temporary_ || !share_memory(output, shown_)) return;
  // The tensor itself is about to show the real weight, which may be on another device.
  if (output.is_same(tensor_)) output = output.alias();
  const bool is_last_use = uses_.size() + static_cast<std::size_t>(widenings_) == 1;
  if (is_last_use && output.device() == real_.device() && output.dtype() == real_.dtype() &&
      real_.strides() == shown_.strides()) {
    // A view of the real weight is as good here, and needs no writing back.
    const Untracked untracked(tensor_);
    output.set_data(Layout(output).in(real_));
  }
}

}  // namespace hookchain::detail
