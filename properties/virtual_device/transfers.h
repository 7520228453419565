// Copies between pinned host memory and the device, for as long as the host has not waited for
// them. The host must leave that memory alone meanwhile. Hold the timeline's lock for each call.
#pragma once

#include <ATen/core/Tensor.h>

#include "timeline.h"

namespace hookproof::device {

/// The region is counted from the start of the tensor's storage.
Region region_of(const at::Tensor& tensor);

/// Call this before the queue's present operation reads host memory. Downloads that the queue has
/// waited for then arrive. If it `goes_on` after the call, a change to the memory is a race.
void begin_upload(Queue queue, const at::Tensor& source, bool goes_on);
/// Poisons `target`, which gets `values` once the host has waited for the queue. Until then, any
/// operator that uses it on the host is reported.
void begin_download(Queue queue, const at::Tensor& target, const at::Tensor& values);
/// Reports host memory that has changed under an upload which is still going on.
void check_uploads();

}  // namespace hookproof::device
