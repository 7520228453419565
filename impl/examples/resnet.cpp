// Captures feature maps, skips blocks and finds a NaN in a small residual network. The only change
// to the model's source is the type of `conv2`. Exits with 1 if a step goes wrong.
#include <torch/torch.h>

#include <cmath>
#include <iostream>

#include "hookchain/hookchain.h"

namespace nn = torch::nn;
using torch::Tensor;

namespace {

nn::Conv2dOptions three_by_three(int in, int out) {
  return nn::Conv2dOptions(in, out, 3).padding(1);
}

struct Residual : nn::Module {
  explicit Residual(int width)
      : conv1(three_by_three(width, width)), norm(width), conv2(three_by_three(width, width)) {
    register_module("conv1", conv1);
    register_module("norm", norm);
    register_module("conv2", conv2);
  }
  Tensor forward(const Tensor& x) { return (x + conv2(norm(conv1(x)).relu())).relu(); }

  nn::Conv2d conv1;
  nn::BatchNorm2d norm;
  hookchain::Hooked<nn::Conv2d> conv2;
};

bool report(const char* what, bool holds) {
  std::cout << (holds ? "ok: " : "WRONG: ") << what << '\n';
  return holds;
}

bool feature_maps(nn::Sequential& model, const Tensor& image) {
  const auto maps = std::make_shared<hookchain::Capture>();
  const hookchain::ScopedHook scope = hookchain::select(*model, "*.conv2").add("maps", maps);
  std::cout << hookchain::Tree(model.ptr()) << '\n';
  model->forward(image);
  const auto outputs = maps->take();
  return report("one feature map from each block", outputs.size() == 2 && outputs[1].size(1) == 8);
}

bool ablation(nn::Sequential& model, const Tensor& image) {
  const Tensor whole = model->forward(image);
  const auto handle =
      hookchain::select<Residual>(*model).add("skip", std::make_shared<hookchain::Skip>());
  const bool differs = !model->forward(image).equal(whole);
  handle.remove();
  return report("skipping the blocks matters, and is undone",
                differs && model->forward(image).equal(whole));
}

bool nan_hunt(nn::Sequential& model, const Tensor& image) {
  model[2]->as<Residual>()->conv2->bias.detach().fill_(NAN);
  const hookchain::NanFinder finder;
  for (const char* pattern : {"*", "*.conv2"})
    hookchain::select(*model, pattern).add("nan", finder.hooks());
  model->forward(image);
  const auto first = finder.first();
  return report("the NaN begins in 2.conv2", first && first->path == "2.conv2" && !first->in_input);
}

}  // namespace

int main() try {
  torch::manual_seed(0);
  nn::Sequential model(nn::Conv2d(three_by_three(3, 8)), Residual(8), Residual(8),
                       nn::AdaptiveAvgPool2d(1), nn::Flatten(), nn::Linear(8, 10));
  model->eval();
  const Tensor image = torch::randn({1, 3, 16, 16});
  for (const auto step : {feature_maps, ablation, nan_hunt}) {
    if (!step(model, image)) return 1;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
