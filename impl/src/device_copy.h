// A weight's copy on a device, and the waits that keep it from racing.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Event.h>

#include <optional>

namespace hookchain::detail {

/// The copy's memory belongs to the stream that is current when it is made, like any temporary of
/// a forward. So a view of it stays valid on that stream for as long as the view exists.
class DeviceCopy {
 public:
  /// Starts copying, on `side` if that is set. `source` must not change until this is destroyed.
  DeviceCopy(const at::Tensor& source, at::Device device, std::optional<c10::Stream> side);
  DeviceCopy(const DeviceCopy&) = delete;
  DeviceCopy& operator=(const DeviceCopy&) = delete;
  /// Waits until the copying has ended, but not for the kernels that use the copy.
  ~DeviceCopy();

  /// Returns the copy, once the current stream has been made to wait for it.
  const at::Tensor& for_current_stream();

 private:
  at::Tensor tensor_;
  /// These are set if the copying went on after the constructor had returned.
  std::optional<c10::Stream> owner_;
  std::optional<c10::Event> made_;
};

}  // namespace hookchain::detail
