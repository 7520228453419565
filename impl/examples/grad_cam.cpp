// Grad-CAM on a network whose ReLUs work in place. The network learns to tell whether an image has
// a red patch, among patches of other colours, and the picture shows where it looked. Usage:
// grad_cam [PICTURE.ppm]. It exits with 1 if the network looked elsewhere.
#include <torch/torch.h>

#include <fstream>
#include <iostream>

#include "hookchain/hookchain.h"

namespace nn = torch::nn;
using torch::Tensor;

namespace {

constexpr std::int64_t side = 24;
constexpr std::int64_t patch = 6;

/// Returns an image with a green patch, a blue patch and, if `red`, a red patch.
Tensor draw_image(bool red) {
  Tensor image = torch::rand({3, side, side}) * 0.2;
  for (std::int64_t colour = red ? 0 : 1; colour < 3; ++colour) {
    const Tensor corner = torch::randint(side - patch, {2});
    image[colour]
        .narrow(0, corner[0].item<int>(), patch)
        .narrow(1, corner[1].item<int>(), patch)
        .fill_(1);
  }
  return image;
}

nn::Sequential trained_network() {
  const auto convolution = [](int in) {
    return nn::Conv2d(nn::Conv2dOptions(in, 8, 3).padding(1));
  };
  const nn::ReLUOptions in_place(true);
  nn::Sequential net(convolution(3), nn::ReLU(in_place), convolution(8), nn::ReLU(in_place),
                     nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(8, 1));
  torch::optim::Adam optimizer(net->parameters(), 0.02);
  for (int step = 0; step < 200; ++step) {
    optimizer.zero_grad();
    const Tensor scores = net->forward(torch::stack({draw_image(false), draw_image(true)}));
    torch::binary_cross_entropy_with_logits(scores.flatten(), torch::arange(2.0)).backward();
    optimizer.step();
  }
  return net;
}

/// Returns a heat map, with a value from 0 to 1 for each pixel.
Tensor grad_cam(nn::Sequential& net, const Tensor& image) {
  Tensor features;
  Tensor weights;
  const auto layer = hookchain::select(*net, "2");
  // The next ReLU overwrites this output, so it is cloned. The backward hook needs no copy.
  const hookchain::ScopedHook forward =
      layer.add("features",
                hookchain::post([&](const Tensor& output) { features = output.detach().clone(); }));
  const hookchain::ScopedHook backward =
      layer.add("weights", hookchain::backward([&](const Tensor&, const Tensor& gradient) {
                  weights = gradient.mean({2, 3}, true);
                  return Tensor();
                }));
  net->forward(image.unsqueeze(0)).sum().backward();
  const Tensor map = (weights * features).sum(1)[0].relu();
  return map / map.max();
}

/// Writes the image, and beside it a grey copy with the heat map in orange.
bool write_picture(const char* path, const Tensor& image, const Tensor& map) {
  const Tensor orange = torch::tensor({1.0, 0.6, 0.0}).view({3, 1, 1});
  const Tensor both = torch::cat({image, image.mean(0) * (1 - map) + orange * map}, 2);
  const Tensor pixels = (both * 255)
                            .to(torch::kByte)
                            .repeat_interleave(10, 1)
                            .repeat_interleave(10, 2)
                            .permute({1, 2, 0})
                            .contiguous();
  std::ofstream file(path, std::ios::binary);
  file << "P6 " << pixels.size(1) << ' ' << pixels.size(0) << " 255\n";
  return file.write(static_cast<const char*>(pixels.data_ptr()), pixels.numel()).flush().good();
}

}  // namespace

int main(int argc, char** argv) try {
  torch::manual_seed(0);
  torch::set_num_threads(1);
  nn::Sequential net = trained_network();
  const Tensor image = draw_image(true);
  const Tensor map = grad_cam(net, image);
  const char* path = argc > 1 ? argv[1] : "grad_cam.ppm";
  if (!write_picture(path, image, map))
    throw std::runtime_error(std::string("cannot write ") + path);
  const bool on_red = image[0].flatten()[map.argmax()].item<float>() == 1;
  std::cout << path << ": the map is brightest " << (on_red ? "on" : "OFF") << " the red patch\n";
  return on_red ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
