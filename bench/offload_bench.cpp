// Compares an offloaded and a cast model with one that stays on the device, and with a bare copy of
// the weights. Usage: offload_bench [DEVICE [TOKENS]]. On CUDA it exits 1 if a time is over its
// limit. offload_diffusers.py measures the same model under diffusers' group offloading.
#include <torch/torch.h>

#include <algorithm>
#include <chrono>
#include <iomanip>
#include <iostream>
#include <span>

#include "hookchain/hookchain.h"
#include "properties/subjects/torch_common/device.h"

namespace {

namespace nn = torch::nn;
using torch::Tensor;
using Net = hookchain::Hooked<nn::SequentialImpl>;

constexpr int layers = 12;
constexpr int rounds = 21;

double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

struct Variant {
  const char* name;
  std::function<Tensor()> call;
  /// The bytes that the device holds for it between calls.
  std::int64_t kept = 0;
  std::vector<double> seconds{};
  std::int64_t peak = 0;

  double median() {
    std::ranges::sort(seconds);
    return seconds[seconds.size() / 2];
  }
};

/// The variants alternate, so that changes in the machine's speed affect them all equally.
void measure(std::span<Variant> variants, c10::Device device) {
  for (int round = 0; round < rounds; ++round) {
    for (Variant& variant : variants) {
      const auto before = hookproof::look_at_memory(device).value_or(hookproof::DeviceMemory{});
      // Reading the result waits for the device.
      variant.seconds.push_back(seconds_of([&] { variant.call().sum().item<float>(); }));
      variant.peak = hookproof::look_at_memory(device).value_or(before).peak - before.live;
    }
  }
}

Net make_net(std::int64_t width) {
  Net net;
  for (int layer = 0; layer < layers; ++layer) net->push_back(nn::Linear(width, width));
  return net;
}

double offload(Net& net, c10::Device device, bool prefetch) {
  return seconds_of([&] {
    offload_groups(net.hooks(), hookchain::select<nn::Linear>(*net), device,
                   {.prefetch = prefetch});
  });
}

}  // namespace

int main(int argc, char** argv) try {
  const c10::Device device = hookproof::open_device(argc > 1 ? argv[1] : "virtual");
  const std::int64_t width = device.is_cuda() ? 4096 : 256;
  const std::int64_t tokens = argc > 2 ? std::stoll(argv[2]) : width / 2;
  const torch::NoGradGuard no_grad;
  const Tensor input = torch::randn({tokens, width}).to(device);
  Net resident = make_net(width);
  Net offloaded = make_net(width);
  Net prefetched = make_net(width);
  std::vector<Tensor> pinned = resident->parameters();
  const double pinning = seconds_of([&] {
    for (Tensor& weight : pinned) weight = weight.pin_memory();
  });
  Net cast = make_net(width);
  const auto bytes_of = [&](const std::function<void()>& set_up) {
    const auto live = [&] {
      return hookproof::look_at_memory(device).value_or(hookproof::DeviceMemory{}).live;
    };
    const std::int64_t before = live();
    set_up();
    return live() - before;
  };
  double setting_up = 0;
  const std::int64_t when_resident = bytes_of([&] { resident->to(device); });
  const std::int64_t when_offloaded = bytes_of([&] { offload(offloaded, device, false); });
  const std::int64_t when_prefetched =
      bytes_of([&] { setting_up = offload(prefetched, device, true); });
  const std::int64_t when_cast = bytes_of([&] {
    cast->to(device);
    cast_layers(hookchain::select<nn::Linear>(*cast), torch::kBFloat16);
  });

  const auto copy = [&] {
    Tensor last;
    for (const Tensor& weight : pinned) last = weight.to(device, torch::kFloat, true);
    return last;
  };
  std::array variants{
      Variant{"resident", [&] { return resident(input); }, when_resident},
      Variant{"a bare copy from pinned memory", copy},
      Variant{"hookchain", [&] { return offloaded(input); }, when_offloaded},
      Variant{"hookchain, prefetching", [&] { return prefetched(input); }, when_prefetched},
      Variant{"hookchain, cast to bfloat16", [&] { return cast(input); }, when_cast}};
  measure(variants, device);
  std::cout << std::setprecision(3) << layers << " linear layers of width " << width << " and "
            << tokens << " tokens on " << device << '\n';
  for (Variant& variant : variants) {
    std::cout << "  " << variant.name << ": " << variant.median() * 1000 << " ms. The device holds "
              << variant.kept / 1024 << " KiB between calls, and " << variant.peak / 1024
              << " KiB more during one.\n";
  }
  const double computing = variants[0].median();
  const double copying = variants[1].median();
  const double in_turn = variants[2].median() / (copying + computing);
  const double at_once = variants[3].median() / std::max(copying, computing);
  std::cout << "  Offloading takes " << in_turn
            << " times the copy plus the computing (limit 1.5).\n"
            << "  Prefetching takes " << at_once << " times the longer of the two (limit 1.05).\n"
            << "  Setting it up takes " << setting_up / pinning << " times as long as pinning.\n";
  // The virtual device does one thing at a time, so its figures show only the hooks' own cost.
  return device.is_cuda() && (in_turn > 1.5 || at_once > 1.05) ? 1 : 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
