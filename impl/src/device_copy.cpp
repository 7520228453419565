#include "device_copy.h"

#include <ATen/ops/empty_like.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace hookchain::detail {
namespace {

c10::Stream current_stream(at::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).getStream(device);
}

}  // namespace

DeviceCopy::DeviceCopy(const at::Tensor& source, at::Device device,
                       std::optional<c10::Stream> side) {
  if (device.is_cpu() || source.device() == device) {
    tensor_ = source.to(device);
    return;
  }
  const c10::Stream owner = owner_.emplace(current_stream(device));
  tensor_ = at::empty_like(source, source.options().device(device));
  // Earlier kernels of the owner may still use this memory. Waiting for them also keeps a host that
  // runs ahead from filling the device.
  if (side) {
    c10::Event free(device.type());
    free.record(owner);
    free.block(*side);
  }
  const c10::StreamGuard copying(side.value_or(owner));
  tensor_.copy_(source, /*non_blocking=*/true);
  made_.emplace(device.type()).record(side.value_or(owner));
}

DeviceCopy::~DeviceCopy() {
  try {
    if (made_) made_->synchronize();
  } catch (const std::exception& error) {
    TORCH_WARN("hookchain: a weight's copy to the device failed: ", error.what());
  }
}

const at::Tensor& DeviceCopy::for_current_stream() {
  if (!made_) return tensor_;
  const c10::Stream reader = current_stream(tensor_.device());
  made_->block(reader);
  if (reader != owner_) tensor_.record_stream(reader);
  return tensor_;
}

}  // namespace hookchain::detail
