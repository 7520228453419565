#include "temporary.h"

#include <ATen/ops/empty_like.h>
#include <ATen/ops/where.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>

#include "lease.h"
#include "tensor_memory.h"

namespace hookchain::detail {
namespace {

using at::Tensor;

c10::Stream current_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

void make_wait(const c10::Stream& waiter, const c10::Stream& other) {
  c10::Event event(other.device_type());
  event.record(other);
  event.block(waiter);
}

/// Returns a tensor like `model` whose storage is `memory`.
Tensor over(c10::DataPtr memory, const Tensor& model) {
  const c10::Storage& old = model.storage();
  const c10::Storage storage(c10::Storage::use_byte_size_t(), old.nbytes(), std::move(memory),
                             old.allocator(), old.resizable());
  return model.new_empty({0}).set_(storage, 0, model.sizes(), model.strides());
}

/// Returns `real` with the elements in which `now` differs from `before`. The other elements keep
/// their exact values, although `now` may show them rounded.
Tensor with_changes(const Tensor& real, const Tensor& before, const Tensor& now) {
  return at::where(same_elements(now, before).to(real.device()), real, now.to(real.device()));
}

}  // namespace

std::shared_ptr<Leftover> Leftover::of(const Tensor& temporary, const Tensor& real,
                                       at::ScalarType source_type) {
  auto leftover = std::make_shared<Leftover>();
  leftover->before_ = temporary.clone();
  leftover->real_ = real;
  leftover->source_type_ = source_type;
  leftover->now_ = over(temporary.storage().set_data_ptr(leftover->share(temporary)), temporary);
  return leftover;
}

Leftover::~Leftover() {
  Lease ending;
  if (now_.defined()) ending.add([this] { write_back(); });
}

c10::DataPtr Leftover::share(const Tensor& temporary) {
  using Owner = std::shared_ptr<Leftover>;
  return {temporary.storage().mutable_data(), new Owner(shared_from_this()),
          [](void* owner) { delete static_cast<Owner*>(owner); }, temporary.device()};
}

bool Leftover::write_back() {
  const Untracked untracked(real_);
  if (same_values(now_, before_)) return false;
  real_.copy_(with_changes(real_, before_, now_));
  before_.copy_(now_);
  return true;
}

Tensor Leftover::stand_in_for(const Tensor& fresh, at::ScalarType source_type) {
  const bool fits = fresh.device() == now_.device() && source_type == source_type_ &&
                    fresh.sizes() == now_.sizes() && fresh.strides() == now_.strides();
  if (!fits) return {};
  now_.copy_(before_.copy_(fresh));
  return over(share(now_), now_);
}

Temporary::Temporary(Tensor real, Tensor source, at::ScalarType type, at::Device device,
                     std::optional<c10::Stream> side)
    : real_(std::move(real)), source_(std::move(source)), type_(type) {
  if (device.is_cpu() || source_.device() == device || !source_.has_storage()) {
    copied_ = source_.device() == device ? source_ : source_.to(device);
    return;
  }
  const c10::Stream owner = current_stream(device);
  copied_ = at::empty_like(source_, source_.options().device(device));
  // Earlier kernels of the owner may still use this memory. Waiting for them also keeps a host that
  // runs ahead from filling the device.
  if (side) make_wait(*side, owner);
  const c10::StreamGuard copying(side.value_or(owner));
  copied_.copy_(source_, /*non_blocking=*/true);
  arrival_.emplace(device.type()).record(side.value_or(owner));
}

Temporary::~Temporary() {
  Lease ending;
  if (readers_.size() > 1) ending.add([this] { let_go(); });
  if (arrival_) ending.add([this] { arrival_->synchronize(); });
}

const Tensor& Temporary::open(Leftovers& leftovers) {
  wait();
  if (!values_.defined()) {
    values_ = is_rounded() ? copied_.to(type_).to(real_.scalar_type()) : copied_;
    for (const auto& link : leftovers) {
      const auto leftover = link.lock();
      const Tensor kept = leftover ? leftover->stand_in_for(values_, type_) : Tensor();
      if (!kept.defined()) continue;
      values_ = kept;
      leftover_ = leftover;
    }
    if (values_.has_storage()) writes_ = watch_.emplace(values_.storage()).count();
  }
  ++opened_;
  return values_;
}

void Temporary::wait() {
  if (device().is_cpu() || !copied_.has_storage()) return;
  const c10::Stream reader = current_stream(device());
  if (std::ranges::count(readers_, reader) > 0) return;
  if (arrival_) arrival_->block(reader);
  c10::impl::VirtualGuardImpl(device().type())
      .recordDataPtrOnStream(copied_.storage().data_ptr(), reader);
  if (!readers_.empty()) make_wait(reader, readers_.front());
  readers_.push_back(reader);
}

bool Temporary::close(Leftovers& leftovers, bool keeps_values) {
  if (--opened_ > 0 || !values_.has_storage()) return false;
  if (leftover_) return leftover_->write_back();
  // A kernel may have asked for a writable pointer only to read, and the weight may be read-only.
  const Tensor before = may_be_written() ? maker()() : Tensor();
  const bool is_written = before.defined() && !same_values(values_, before);
  if (is_written) real_.copy_(is_rounded() ? with_changes(real_, before, values_) : values_);
  if (values_.storage().use_count() > 1) {
    let_go();
    std::erase_if(leftovers, [](const auto& link) { return link.expired(); });
    leftovers.push_back(leftover_ = Leftover::of(values_, real_, type_));
  } else if (is_rounded() && !keeps_values) {
    let_go();
    values_.reset();
  }
  return is_written;
}

Tensor Temporary::replaced_by(const Tensor& real, const Tensor& now) const {
  if (!is_rounded() || now.sizes() != real.sizes() || now.dtype() != real.dtype())
    return now.to(real.device(), now.scalar_type(), /*non_blocking=*/false, /*copy=*/true);
  return with_changes(real, arranged_like(real, maker()()).to(now.device()), now);
}

std::function<Tensor()> Temporary::maker() const {
  return [source = source_, device = device(), small = type_, own = real_.scalar_type()] {
    return source.to(device).to(small).to(own);
  };
}

// CUDA's allocator does not recognise memory while it is copy-on-write, so the watch ends first.
void Temporary::let_go() {
  watch_.reset();
  writes_.reset();
  for (std::size_t i = 1; i < readers_.size(); ++i) values_.record_stream(readers_[i]);
  readers_.clear();
}

}  // namespace hookchain::detail
