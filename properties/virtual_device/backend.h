// The virtual accelerator as LibTorch's PrivateUse1 backend. It is a shared library, loaded on
// demand: once it is registered it outranks CUDA, for the rest of the process.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include "timeline.h"

namespace hookproof::device {

inline constexpr c10::DeviceType type = c10::DeviceType::PrivateUse1;

/// This thread's current stream on the device.
Queue current_queue(c10::Device device);
Queue queue_of(const c10::Stream& stream);
c10::Allocator* allocator();
bool is_pinned(const void* data);
/// Null for memory that is empty or not the device's.
Block* block_of(const c10::DataPtr& data);

}  // namespace hookproof::device

extern "C" {
/// Registers the backend under that name. Gives null, or why it cannot.
const char* hookproof_virtual_start(const char* name);
/// Timeline::take_hazard. Valid until the next call.
const char* hookproof_virtual_hazard();
}
