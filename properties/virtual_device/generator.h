// The virtual device's random numbers. As on CUDA, they are apart from the host's.
#pragma once

#include <ATen/core/Generator.h>

namespace hookproof::device {

at::Generator new_generator(c10::DeviceIndex index);
/// Both devices share this one.
const at::Generator& default_generator();
/// Returns the CPU generator that does a device generator's work. Throws for any other, as CUDA
/// does.
at::Generator host_generator_of(const at::Generator& generator);

/// While this lives, the CPU's kernels draw the device's numbers from the CPU's default generator.
class DrawsOnDevice {
 public:
  DrawsOnDevice() { exchange_states(); }
  DrawsOnDevice(const DrawsOnDevice&) = delete;
  DrawsOnDevice& operator=(const DrawsOnDevice&) = delete;
  ~DrawsOnDevice() {
    exchange_states();
  }  // NOLINT(bugprone-exception-escape): both states are valid.

 private:
  static void exchange_states();
};

}  // namespace hookproof::device
