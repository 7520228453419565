// The virtual accelerator as LibTorch's PrivateUse1 backend. It is a shared library that is loaded
// on demand, because once it is registered LibTorch prefers it to CUDA until the process ends.
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include "timeline.h"

namespace hookproof::device {

inline constexpr c10::DeviceType type = c10::DeviceType::PrivateUse1;

/// Returns this thread's current stream on the device.
Queue current_queue(c10::Device device);
Queue queue_of(const c10::Stream& stream);
c10::Allocator* allocator();
bool is_pinned(const void* data);

}  // namespace hookproof::device

extern "C" {
/// Registers the backend under `name`. Returns null on success, or else an error message.
const char* hookproof_virtual_start(const char* name);
/// Returns Timeline::take_hazard(). The string is valid until the next call.
const char* hookproof_virtual_hazard();
/// These two are for the device's default generator, whose state has the size of the CPU's.
void hookproof_virtual_seed(std::uint64_t seed);
void hookproof_virtual_copy_state(void* bytes, bool sets);
}
