// Compares an offloaded model with one that stays on the device. Usage: offload_bench DEVICE
#include <torch/torch.h>

#include <algorithm>
#include <chrono>
#include <iostream>

#include "hookchain/hookchain.h"
#include "properties/subjects/torch_common/device.h"

namespace {

namespace nn = torch::nn;

struct Variant {
  const char* name;
  hookchain::Hooked<nn::SequentialImpl> net{};
  std::vector<double> seconds{};
  std::int64_t peak = 0;

  double median() {
    std::sort(seconds.begin(), seconds.end());
    return seconds[seconds.size() / 2];
  }
};

}  // namespace

int main(int argc, char** argv) try {
  const c10::Device device = hookproof::open_device(argc > 1 ? argv[1] : "virtual");
  const std::int64_t width = device.is_cuda() ? 4096 : 256;
  const torch::NoGradGuard no_grad;
  std::array<Variant, 3> variants{{{"resident"}, {"offloaded"}, {"prefetched"}}};
  for (Variant& variant : variants) {
    for (int layer = 0; layer < 12; ++layer) variant.net->push_back(nn::Linear(width, width));
  }
  for (const bool prefetch : {false, true}) {
    const auto& net = variants[prefetch ? 2 : 1].net;
    hookchain::offload_groups(net.hooks(), hookchain::select<nn::Linear>(*net), device,
                              {.prefetch = prefetch});
  }
  variants[0].net->to(device);
  const torch::Tensor input = torch::randn({width / 2, width}).to(device);

  // The variants alternate, so that changes in the machine's speed affect them all equally.
  for (int round = 0; round < 21; ++round) {
    for (Variant& variant : variants) {
      const auto before = hookproof::look_at_memory(device).value_or(hookproof::DeviceMemory{});
      const auto start = std::chrono::steady_clock::now();
      variant.net(input).sum().item<float>();  // Reading the result waits for the device.
      const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
      variant.seconds.push_back(spent.count());
      variant.peak = hookproof::look_at_memory(device).value_or(before).peak - before.live;
    }
  }
  std::cout << "12 linear layers of width " << width << " on " << device << '\n';
  for (Variant& variant : variants) {
    std::cout << "  " << variant.name << ": " << variant.median() / variants[0].median()
              << " times the resident time, and " << variant.peak / 1024
              << " KiB of the device more during a call\n";
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
