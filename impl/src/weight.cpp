#include "weight.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>
#include <c10/core/InferenceMode.h>

#include <algorithm>
#include <stdexcept>
#include <unordered_map>

namespace hookchain::detail {
namespace {

using at::Tensor;

/// Its lock is taken only as hooks are added and removed.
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

void add_or_drop(std::vector<at::Device>& devices, at::Device device, int step) {
  if (step > 0) return devices.push_back(device);
  devices.erase(std::find(devices.rbegin(), devices.rend(), device).base() - 1);
}

}  // namespace

// LibTorch calls this for each tensor that it makes by copying this one's metadata.
c10::intrusive_ptr<c10::BackendMeta> Weight::AliasWatch::clone(
    const c10::intrusive_ptr<c10::BackendMeta>& /*self*/) const {
  has_seen_one = true;
  return nullptr;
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

bool Weight::is_on_loan(const Tensor& tensor) {
  return dynamic_cast<AliasWatch*>(tensor.unsafeGetTensorImpl()->get_backend_meta()) != nullptr;
}

Weight::Weight(const Tensor& tensor) : home_(tensor.device()), type_(tensor.scalar_type()) {
  const c10::InferenceMode as_the_tensor(tensor.is_inference());
  stored_ = shown_ = source_ = tensor.variable_data();
}

Weight::~Weight() {
  const std::lock_guard lock(all_weights().mutex);
  auto& known = all_weights().by_tensor;
  for (const Tensor& tensor : tensors_) {
    c10::TensorImpl* own = tensor.unsafeGetTensorImpl();
    if (own->get_backend_meta() == aliases_.get()) own->set_backend_meta(nullptr);
    const auto entry = known.find(own);
    if (entry != known.end() && entry->second.expired()) known.erase(entry);
  }
}

void Weight::update(const std::function<void()>& change) {
  const std::lock_guard lock(mutex_);
  const bool records_graph = c10::GradMode::is_enabled();
  // Tensors made here outlive the call, so they must not inherit its inference mode or graph.
  const c10::InferenceMode as_the_tensor(tensors_.front().is_inference());
  const c10::NoGradGuard no_grad;
  try {
    notice_changes();
  } catch (...) {
    change();
    throw;
  }
  change();
  settle(records_graph);
}

void Weight::lend(Lease& lease, const std::function<void(int)>& change) {
  lease.add([self = shared_from_this(), change] { self->update([&] { change(-1); }); });
  update([&] {
    expects_gradient_ = false;
    change(1);
  });
}

void Weight::offload(Lease& lease, bool pinned) {
  lend(lease, [this, pinned](int step) {
    offloads_ += step;
    pins_ += pinned ? step : 0;
  });
}

void Weight::keep_on(Lease& lease, at::Device device) {
  lend(lease, [this, device](int step) { add_or_drop(residences_, device, step); });
  hold(lease, device);  // A weight that is tied across devices is stored on only one of them.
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

void Weight::restore(Lease& lease) {
  lend(lease, [this](int step) { restores_ += step; });
}

void Weight::hold(Lease& lease, at::Device device, std::optional<c10::Stream> stream) {
  lend(lease, [this, device, stream](int step) {
    if (copy_on(device) == copies_.end()) copies_.emplace_back(device, stream);
    step > 0 ? ++copy_on(device)->users : --copy_on(device)->users;
  });
}

void Weight::use(Lease& lease, at::Device device, bool changes) {
  hold(lease, device);
  lend(lease, [this, device](int step) { add_or_drop(uses_, device, step); });
  if (changes) lease.add([this] { may_have_changed_ = true; });
}

void Weight::widen(Lease& lease) {
  lend(lease, [this](int step) { widenings_ += step; });
}

Tensor Weight::plain() {
  Tensor values;
  update([&] { values = with_exact_values(stored_).to(home_, type_).variable_data(); });
  return values;
}

std::list<Weight::Copy>::iterator Weight::copy_on(at::Device device) {
  return std::find_if(copies_.begin(), copies_.end(),
                      [&](const Copy& copy) { return copy.device == device; });
}

void Weight::notice_changes() {
  bool has_changed = aliases_->has_seen_one.exchange(false);
  has_changed |= std::exchange(may_have_changed_, false);
  const Tensor* replaced = nullptr;
  for (std::size_t i = 0; i < tensors_.size(); ++i) {
    has_changed |= std::exchange(versions_[i], version_of(tensors_[i])) != version_of(tensors_[i]);
    if (!is_same_view(tensors_[i], shown_)) replaced = &tensors_[i];
  }
  if (replaced) {
    // If the user has moved or converted the weight, that is its new home or its new type.
    const Tensor now = replaced->variable_data();
    if (now.device() != shown_.device()) home_ = now.device();
    if (now.dtype() != shown_.dtype()) type_ = now.scalar_type();
    const Tensor values = with_exact_values(now);
    stored_.reset();
    source_.reset();
    store(values);
  } else if (has_changed && !shown_.is_same(stored_)) {
    adopt(shown_);
  } else if (has_changed) {
    for (Copy& copy : copies_) copy.made.reset();
  }
  std::erase_if(returned_, [this](const std::weak_ptr<ReturnedView>& link) {
    const auto view = link.lock();
    if (view) take_changes_from(*view);
    return !view;
  });
}

void Weight::adopt(const Tensor& now) {
  const Tensor values = with_exact_values(now);
  for (Copy& copy : copies_) copy.made.reset();
  if (exact_.defined()) exact_.copy_(values);
  stored_.copy_(values);
  source_.reset();
}

Tensor Weight::with_exact_values(const Tensor& now) const {
  const Tensor& exact = exact_.defined() ? exact_ : stored_;
  const bool is_rounded = exact_.defined() || (is_shown_rounded_ && !now.is_same(stored_));
  if (!is_rounded || exact.sizes() != now.sizes() || !is_floating()) return now;
  const Tensor rounded = exact.to(storage_type_).to(type_);
  const Tensor seen = now.to(exact.device(), type_);
  const Tensor is_unchanged = (rounded == seen) | (rounded.isnan() & seen.isnan());
  if (is_unchanged.all().item<bool>()) return exact.to(type_);
  return at::where(is_unchanged, exact.to(type_), seen);
}

Weight::Form Weight::form_due() const {
  const bool is_hooked = restores_ == 0;
  Form form{home_, type_};
  if (is_hooked && offloads_ > 0) form.device = at::kCPU;
  if (is_hooked && !residences_.empty()) form.device = residences_.back();
  // An optimizer's updates are mostly too small for the storage type.
  if (is_hooked && casts_ > 0 && !has_gradient()) form.type = storage_type_;
  form.is_pinned = form.device.is_cpu() && pins_ > 0 && (is_hooked || is_pinned_);
  return form;
}

void Weight::store(const Tensor& exact) {
  for (Copy& copy : copies_) copy.made.reset();
  const Form form = form_due();
  const Tensor kept = form.type != type_ && keeps_exact_ ? exact.to(at::kCPU, type_) : Tensor();
  Tensor stored = exact.to(form.device, form.type);
  if (form.is_pinned) stored = stored.pin_memory();
  // Pinned memory is scarce, so it is released when no lease needs it.
  if (!form.is_pinned && is_pinned_ && stored.is_same(stored_)) stored = stored.clone();
  stored_ = stored;
  exact_ = kept;
  is_pinned_ = form.is_pinned;
}

void Weight::settle(bool records_graph) {
  // Once a weight has been trained, its exact values are the only record of the updates.
  keeps_exact_ = keeps_exact_ || (casts_ > 0 && has_gradient());
  if (form_due() != Form{stored_.device(), stored_.scalar_type(), is_pinned_})
    store(with_exact_values(stored_));
  move_gradients();
  copies_.remove_if([](const Copy& copy) { return copy.users == 0; });
  for (Copy& copy : copies_) {
    if (!copy.made && restores_ == 0) copy.made.emplace(stored_, copy.device, copy.stream);
  }

  const bool is_used = !uses_.empty() && restores_ == 0;
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the loop has made it.
  const Tensor& source = is_used ? copy_on(uses_.back())->made->for_current_stream() : stored_;
  // An offloaded weight is widened only once it has reached the device.
  const bool rounds = widenings_ > 0 && casts_ > 0 && restores_ == 0 && (is_used || offloads_ == 0);
  if (!source.is_same(source_) || rounds != is_shown_rounded_) {
    shown_ = rounds ? source.to(storage_type_).to(type_) : source;
    source_ = source;
    is_shown_rounded_ = rounds;
    show(records_graph);
  }
  watch_for_aliases();
}

void Weight::watch_for_aliases() {
  aliases_->has_seen_one = false;
  if (shown_.is_same(stored_) && copies_.empty()) return;
  for (const Tensor& tensor : tensors_) {
    c10::TensorImpl* own = tensor.unsafeGetTensorImpl();
    if (!own->get_backend_meta()) own->set_backend_meta(aliases_);
    // A backend that has its own use for that field leaves no way to know.
    may_have_changed_ = may_have_changed_ || own->get_backend_meta() != aliases_.get();
  }
}

}  // namespace hookchain::detail
