#include "properties/subjects/torch_common/delay.h"

#include <ATen/ATen.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <chrono>

namespace hookproof {
namespace {

/// CUDA hands out this many streams of each priority in turn.
constexpr int pool_size = 32;
constexpr std::int64_t rows = 1 << 16;

/// A running sum down a column cannot be done in parallel, so one launch takes milliseconds.
class SlowKernel {
 public:
  explicit SlowKernel(c10::Device device)
      : column_(at::zeros({rows, 2}, at::TensorOptions(device).dtype(at::kFloat))),
        sums_(at::empty_like(column_)) {
    const c10::Stream stream = c10::impl::VirtualGuardImpl(device.type()).getStream(device);
    // The first launch also loads the kernel.
    for (int launches = 2; launches > 0; --launches) {
      const auto start = std::chrono::steady_clock::now();
      launch(rows);
      stream.synchronize();
      const std::chrono::duration<double, std::milli> spent =
          std::chrono::steady_clock::now() - start;
      rows_per_ms_ = static_cast<double>(rows) / spent.count();
    }
  }

  void run_for(double milliseconds) const {
    for (auto left = static_cast<std::int64_t>(milliseconds * rows_per_ms_); left > 0; left -= rows)
      launch(std::min(left, rows));
  }

 private:
  void launch(std::int64_t count) const {
    at::Tensor sums = sums_.narrow(0, 0, count);
    at::cumsum_out(sums, column_.narrow(0, 0, count), 0);
  }

  at::Tensor column_;
  at::Tensor sums_;
  double rows_per_ms_ = 0;
};

}  // namespace

// Each has a kernel of its own, so that the two do not race. Neither is destroyed, because the
// device may be gone by the time that static objects are.
void delay_side_streams(c10::Device device) {
  static const auto* const kernel = new SlowKernel(device);
  const c10::impl::VirtualGuardImpl backend(device.type());
  static const c10::Stream slow = backend.getStreamFromGlobalPool(device);
  {
    const c10::StreamGuard guard(slow);
    kernel->run_for(20);
  }
  c10::Event done(device.type());
  done.record(slow);
  for (int i = 0; i < pool_size; ++i) {
    for (const bool is_urgent : {false, true})
      done.block(backend.getStreamFromGlobalPool(device, is_urgent));
  }
}

void delay_current_stream(c10::Device device) {
  static const auto* const kernel = new SlowKernel(device);
  kernel->run_for(1);
}

}  // namespace hookproof
