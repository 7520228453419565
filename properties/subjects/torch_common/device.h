// The device that a C++ subject runs on.
#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <optional>
#include <string>

namespace hookproof {

/// Takes `cpu`, `virtual` or `cuda`, and returns the first such device. Loading the virtual device
/// cannot be undone. Throws EnvironmentError if the device is not available.
c10::Device open_device(const std::string& name);

/// Returns the next device of the same type, or `device` itself if it is the only one.
c10::Device other_device(c10::Device device);

/// Allocated bytes, summed over all devices of one type.
struct DeviceMemory {
  std::int64_t live = 0;
  /// The peak since the previous call of look_at_memory().
  std::int64_t peak = 0;
};
/// Returns the memory in use and resets the peak. Empty on the CPU, or before LibTorch 2.9.
std::optional<DeviceMemory> look_at_memory(c10::Device device);

/// Returns the first race on the virtual device since the last call, or an empty string.
std::string take_race();

}  // namespace hookproof
