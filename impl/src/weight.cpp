#include "weight.h"

#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <unordered_map>

namespace hookchain::detail {
namespace {

using at::Tensor;

struct Weights {
  std::recursive_mutex mutex;
  std::unordered_map<const c10::TensorImpl*, std::weak_ptr<Weight>> by_tensor;
};

Weights& all_weights() {
  static auto* const weights = new Weights;  // Models may outlive static objects.
  return *weights;
}

std::uint32_t version_of(const Tensor& tensor) {
  return tensor.is_inference() ? 0 : static_cast<std::uint32_t>(tensor._version());
}

bool is_same_view(const Tensor& a, const Tensor& b) {
  return a.is_alias_of(b) && a.storage_offset() == b.storage_offset() && a.dtype() == b.dtype() &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

c10::Stream current_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

}  // namespace

Lease::~Lease() {
  while (!undos_.empty()) {
    try {
      undos_.back()();
    } catch (const std::exception& error) {
      // The counts are already updated, so the next lease on this weight will put it right.
      TORCH_WARN("hookchain: a weight could not be put back: ", error.what());
    }
    undos_.pop_back();
  }
}

std::shared_ptr<Weight> Weight::of(const Tensor& tensor,
                                   const std::vector<std::shared_ptr<Weight>>& others) {
  const std::lock_guard lock(all_weights().mutex);
  auto& known = all_weights().by_tensor[tensor.unsafeGetTensorImpl()];
  auto weight = known.lock();
  if (weight) return weight;
  const auto tied = std::find_if(others.begin(), others.end(), [&](const auto& other) {
    return is_same_view(other->shown_, tensor);
  });
  weight = tied == others.end() ? std::make_shared<Weight>(tensor) : *tied;
  weight->tensors_.push_back(tensor);
  weight->versions_.push_back(version_of(tensor));
  known = weight;
  return weight;
}

Weight::Weight(const Tensor& tensor) : home_(tensor.options()) {
  const c10::InferenceMode as_the_tensor(tensor.is_inference());
  stored_ = shown_ = source_ = tensor.variable_data();
}

Weight::~Weight() {
  const std::lock_guard lock(all_weights().mutex);
  auto& known = all_weights().by_tensor;
  for (const Tensor& tensor : tensors_) {
    const auto entry = known.find(tensor.unsafeGetTensorImpl());
    if (entry != known.end() && entry->second.expired()) known.erase(entry);
  }
}

template <class Change>
void Weight::lend(Lease& lease, Change change) {
  const auto apply = [self = shared_from_this(), change](int step) {
    const std::lock_guard lock(all_weights().mutex);
    // Tensors made here outlive the call, so they must not inherit its inference mode or graph.
    const c10::InferenceMode as_the_tensor(self->tensors_.front().is_inference());
    const c10::NoGradGuard no_grad;
    change(step);
    self->notice_changes();
    self->settle();
  };
  lease.add([apply] { apply(-1); });
  apply(1);
}

void Weight::offload(Lease& lease, bool pinned) {
  lend(lease, [this, pinned](int step) {
    offloads_ += step;
    pins_ += pinned ? step : 0;
  });
}

void Weight::store_as(Lease& lease, at::ScalarType type, bool keep_exact) {
  if (casts_ > 0 && type != storage_type_) {
    throw std::invalid_argument(std::string("hookchain: a weight is already stored as ") +
                                c10::toString(storage_type_));
  }
  storage_type_ = type;
  keeps_exact_ = keep_exact || (casts_ > 0 && keeps_exact_);
  lend(lease, [this](int step) { casts_ += step; });
}

void Weight::hold(Lease& lease, at::Device device, std::optional<c10::Stream> stream) {
  lend(lease, [this, device, stream](int step) {
    if (copy_on(device) == copies_.end()) copies_.push_back({.device = device, .stream = stream});
    step > 0 ? ++copy_on(device)->users : --copy_on(device)->users;
  });
}

void Weight::use(Lease& lease, at::Device device, bool changes) {
  hold(lease, device);
  lend(lease, [this, device, changes](int step) {
    if (step > 0) return uses_.push_back(device);
    uses_.erase(std::find(uses_.rbegin(), uses_.rend(), device).base() - 1);
    changed_ = changed_ || changes;
  });
}

void Weight::widen(Lease& lease) {
  lend(lease, [this](int step) { widenings_ += step; });
}

std::list<Weight::Copy>::iterator Weight::copy_on(at::Device device) {
  return std::find_if(copies_.begin(), copies_.end(),
                      [&](const Copy& copy) { return copy.device == device; });
}

// The side stream can reuse freed memory at once, so it must wait for the kernels that read the
// copy. Unlike record_stream, waiting also keeps a host that runs ahead from filling the device.
void Weight::retire(Copy& copy) {
  if (copy.made && copy.stream) {
    c10::Event read(copy.device.type());
    read.record(current_stream(copy.device));
    read.block(*copy.stream);
  }
  copy.made.reset();
  copy.tensor.reset();
}

void Weight::notice_changes() {
  std::optional<std::size_t> changed;
  if (std::exchange(changed_, false)) changed = 0;
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    const std::uint32_t version = version_of(tensors_[i]);
    if (std::exchange(versions_[i], version) != version || !is_same_view(tensors_[i], shown_)) {
      changed = i;
    }
  }
  if (!changed) return;
  const Tensor now = tensors_[*changed].variable_data();
  // If the user moved the weight, that device is its new home. exact_ stays if no value changed.
  const bool moved = now.device() != shown_.device();
  if (moved) home_ = home_.device(now.device());
  if (!moved || now.dtype() != shown_.dtype() || !now.cpu().equal(shown_.cpu())) exact_.reset();
  source_.reset();
  pinned_ = false;
  restock(now);
}

void Weight::restock(const Tensor& source) {
  const bool is_exact = source.dtype() == home_.dtype();
  if (casts_ > 0 && keeps_exact_ && is_exact && !exact_.defined()) exact_ = source.cpu();
  const Tensor& best = casts_ == 0 && exact_.defined() ? exact_ : source;
  Tensor stored = best.to(offloads_ > 0 ? at::Device(at::kCPU) : home_.device(),
                          casts_ > 0 ? storage_type_ : home_.dtype().toScalarType());
  if (pins_ > 0) stored = stored.pin_memory();
  // Pinned memory is scarce, so it is released when no lease needs it.
  stored_ = pins_ == 0 && pinned_ && stored.is_same(stored_) ? stored.clone() : stored;
  pinned_ = pins_ > 0;
  if (casts_ == 0) exact_.reset();
  for (Copy& copy : copies_) retire(copy);
}

void Weight::settle() {
  const auto own_type = home_.dtype().toScalarType();
  if (stored_.scalar_type() != (casts_ > 0 ? storage_type_ : own_type) || pinned_ != (pins_ > 0) ||
      stored_.device() != (offloads_ > 0 ? at::Device(at::kCPU) : home_.device())) {
    restock(stored_);
  }
  for (Copy& copy : copies_) {
    if (copy.users == 0) retire(copy);
    if (copy.users == 0 || copy.tensor.defined()) continue;
    const c10::OptionalStreamGuard on_side_stream(copy.stream);
    copy.tensor = stored_.to(copy.device, copy.stream.has_value());
    if (copy.stream) copy.made.emplace(copy.device.type()).record(*copy.stream);
  }
  copies_.remove_if([](const Copy& copy) { return copy.users == 0; });

  const Copy* used = uses_.empty() ? nullptr : &*copy_on(uses_.back());
  const Tensor& source = used ? used->tensor : stored_;
  // An offloaded weight is widened only once it has reached the device.
  const auto type = widenings_ > 0 && (used || offloads_ == 0) ? own_type : source.scalar_type();
  if (source.is_same(source_) && shown_.scalar_type() == type) return;
  if (used && used->made) used->made->block(current_stream(used->device));
  shown_ = source.to(type);
  source_ = source;
  for (const Tensor& tensor : tensors_) tensor.set_data(shown_);
}

}  // namespace hookchain::detail
