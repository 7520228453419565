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
/// A GPU has at most 32 queues for all streams, and a stream that waits holds up the others in its
/// queue. If we delayed the whole pool, the computing stream would be late too.
constexpr int delayed_streams = 3;
constexpr double side_stream_milliseconds = 4;
constexpr double computing_milliseconds = 2;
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

class Streams {
 public:
  /// It is never destroyed, because the device may be gone by the time that static objects are.
  static const Streams& of(c10::Device device) {
    static const auto* const streams = new Streams(device);
    return *streams;
  }

  void delay_computing() const { computing_kernel_.run_for(computing_milliseconds); }

  void delay_side_streams() const {
    const c10::StreamGuard guard(slow_);
    side_kernel_.run_for(side_stream_milliseconds);
    c10::Event done(device_.type());
    done.record(slow_);
    // A whole turn leaves the pool where it was, and ends with the streams that were taken last.
    for (const bool is_urgent : {false, true}) {
      for (int left = pool_size; left > 0; --left) {
        const c10::Stream stream = take(is_urgent);
        if (left <= delayed_streams) done.block(stream);
      }
    }
  }

 private:
  explicit Streams(c10::Device device)
      : device_(device), computing_kernel_(device), side_kernel_(device), slow_(take(true)) {}

  [[nodiscard]] c10::Stream take(bool is_urgent) const {
    return c10::impl::VirtualGuardImpl(device_.type()).getStreamFromGlobalPool(device_, is_urgent);
  }

  c10::Device device_;
  /// Each stream has a kernel of its own, so that the two do not race.
  SlowKernel computing_kernel_;
  SlowKernel side_kernel_;
  c10::Stream slow_;
};

}  // namespace

void Delays::prepare(c10::Device device) { Streams::of(device); }

void Delays::at_call(c10::Device device) {
  are_side_streams_late_ = !are_side_streams_late_;
  if (are_side_streams_late_) Streams::of(device).delay_side_streams();
}

void Delays::at_forward(c10::Device device) const {
  const Streams& streams = Streams::of(device);
  are_side_streams_late_ ? streams.delay_side_streams() : streams.delay_computing();
}

}  // namespace hookproof
