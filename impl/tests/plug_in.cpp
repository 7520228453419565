// A shared library with a copy of hookchain of its own, for select_test.cpp.
#include <torch/torch.h>

#include "hookchain/hookchain.h"

extern "C" void double_each_linear(torch::nn::Module& model) {
  hookchain::select<torch::nn::Linear>(model).add(
      "double", hookchain::post([](const torch::Tensor& output) { return output * 2; }));
}
