#include <torch/torch.h>

#include <iostream>

#include "hookchain/hookchain.h"

namespace nn = torch::nn;

struct Net : nn::Module {
  // A Sequential needs no change. A member changes its type, here from nn::Linear.
  nn::Sequential body = register_module("body", nn::Sequential(nn::Linear(4, 8), nn::Tanh()));
  hookchain::Hooked<nn::Linear> head = register_module("head", nn::Linear(8, 2));
  torch::Tensor forward(const torch::Tensor& x) { return head(body->forward(x)); }
};

int main() {
  const auto net = std::make_shared<Net>();
  const auto outputs = std::make_shared<hookchain::Capture>();
  const hookchain::Handle capture = hookchain::select<nn::Linear>(*net).add("capture", outputs);
  {
    const hookchain::ScopedHook zero =
        net->head.hooks().add(hookchain::post([](const torch::Tensor& y) { return y * 0; }));
    std::cout << hookchain::Tree(net) << '\n';
    if (net->forward(torch::ones({4})).any().item<bool>()) return 1;
  }
  capture.remove();
  return outputs->take().size() == 2 ? 0 : 1;
}
