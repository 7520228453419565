#include "properties/subjects/torch_common/device.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <dlfcn.h>
#include <torch/cuda.h>
#include <torch/version.h>

#include <cstdlib>

#include "hookproof/adapter.h"
#include "properties/subjects/torch_common/delay.h"

namespace hookproof {
namespace {

const char* (*virtual_hazard)() = nullptr;

void load_virtual_device() {
  if (std::string_view(HOOKPROOF_VIRTUAL_LIBRARY).empty()) {
    throw EnvironmentError(
        "--device virtual needs LibTorch 2.9 or later, and this is " TORCH_VERSION);
  }
  void* library = dlopen(HOOKPROOF_VIRTUAL_LIBRARY, RTLD_NOW);
  if (!library) throw EnvironmentError(std::string("cannot load the virtual device: ") + dlerror());
  const auto start =
      reinterpret_cast<const char* (*)(const char*)>(dlsym(library, "hookproof_virtual_start"));
  if (const char* cause = start("virtual")) throw EnvironmentError(cause);
  virtual_hazard = reinterpret_cast<const char* (*)()>(dlsym(library, "hookproof_virtual_hazard"));
}

c10::DeviceIndex count_of(c10::Device device) {
  return c10::impl::VirtualGuardImpl(device.type()).deviceCount();
}

}  // namespace

c10::Device open_device(const std::string& name) {
  at::set_num_threads(1);
  if (name == "cpu") return c10::kCPU;
  if (name == "virtual") {
    load_virtual_device();
    return {c10::kPrivateUse1, 0};
  }
  // Both are read as CUDA starts. With more queues, a stream that waits holds up fewer others.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", /*replace=*/0);
  setenv("CUBLAS_WORKSPACE_CONFIG", ":4096:8", /*replace=*/0);
  // The backend registers its device guard as it is loaded, whether or not there is a driver.
  if (!c10::impl::hasDeviceGuardImpl(c10::kCUDA)) {
    throw EnvironmentError(
        "--device cuda needs a GPU and a CUDA build of LibTorch, and this one has no CUDA backend; "
        "see docs/devices.md");
  }
  if (!torch::cuda::is_available()) {
    throw EnvironmentError(
        "--device cuda needs a GPU: LibTorch's CUDA backend is loaded, and finds none");
  }
  at::globalContext().lazyInitDevice(c10::kCUDA);
  // Results are compared bit for bit. Filling new memory would add kernels that users do not have.
  at::globalContext().setDeterministicAlgorithms(true, /*warn_only=*/true);
  at::globalContext().setDeterministicFillUninitializedMemory(false);
  const c10::Device device(c10::kCUDA, 0);
  Delays::prepare(device);
  return device;
}

c10::Device other_device(c10::Device device) {
  return {device.type(), static_cast<c10::DeviceIndex>((device.index() + 1) % count_of(device))};
}

std::optional<DeviceMemory> look_at_memory([[maybe_unused]] c10::Device device) {
#if TORCH_VERSION_MAJOR > 2 || TORCH_VERSION_MINOR >= 9
  if (!device.is_cpu()) {
    c10::DeviceAllocator& allocator = *c10::getDeviceAllocator(device.type());
    DeviceMemory memory;
    for (c10::DeviceIndex index = 0; index < count_of(device); ++index) {
      const auto bytes = allocator.getDeviceStats(index).allocated_bytes.front();
      memory.live += bytes.current;
      memory.peak += bytes.peak;
      allocator.resetPeakStats(index);
    }
    return memory;
  }
#endif
  return std::nullopt;
}

std::string take_race() { return virtual_hazard ? virtual_hazard() : ""; }

}  // namespace hookproof
