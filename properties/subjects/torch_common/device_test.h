// A fixture for tests on an accelerator. A process keeps the first device that it opens, so ctest
// runs the tests for CUDA in processes of their own.
#pragma once

#include <gtest/gtest.h>

#include "hookproof/adapter.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {

class OnDevice : public testing::Test {
 protected:
  void open(const std::string& name) {
    static std::string opened = name;
    if (opened != name) GTEST_SKIP() << "this process has opened another device";
    try {
      static const c10::Device first = open_device(name);
      device = first;
    } catch (const EnvironmentError& error) {
      GTEST_SKIP() << error.what();
    }
  }
  [[nodiscard]] DeviceMemory memory() const {
    return look_at_memory(device).value_or(DeviceMemory{});
  }

  c10::Device device = c10::kCPU;
};

}  // namespace hookproof
