#include "leftover.h"

#include <ATen/ops/where.h>

#include "lease.h"
#include "tensor_memory.h"

namespace hookchain::detail {
namespace {

using at::Tensor;

/// Returns a tensor like `model` whose storage is `memory`.
Tensor over(c10::DataPtr memory, const Tensor& model) {
  const c10::Storage& old = model.storage();
  const c10::Storage storage(c10::Storage::use_byte_size_t(), old.nbytes(), std::move(memory),
                             old.allocator(), old.resizable());
  return model.new_empty({0}).set_(storage, 0, model.sizes(), model.strides());
}

}  // namespace

Tensor with_changes(const Tensor& real, const Tensor& before, const Tensor& now) {
  return at::where(same_elements(now, before).to(real.device()), real, now.to(real.device()));
}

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

}  // namespace hookchain::detail
