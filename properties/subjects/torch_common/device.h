// The device that a C++ subject runs on.
#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <optional>
#include <string>

namespace hookproof {

/// Takes `cpu`, `virtual` or `cuda`, and gives the first of its kind. It loads the virtual device,
/// which cannot be undone. Throws EnvironmentError.
c10::Device open_device(const std::string& name);

/// The next of its kind, or itself if it is the only one.
c10::Device other_device(c10::Device device);

/// In bytes, over all devices of one kind.
struct DeviceMemory {
  std::int64_t live = 0;
  /// Since the last look.
  std::int64_t peak = 0;
};
/// Empty for the CPU, and before LibTorch 2.9.
std::optional<DeviceMemory> look_at_memory(c10::Device device);

/// The first race that the virtual device has seen since the last call, or nothing.
std::string take_race();

}  // namespace hookproof
