#include "properties/subjects/network/edits.h"

#include <torch/optim/sgd.h>
#include <torch/serialize/archive.h>
#include <torch/utils.h>

#include <algorithm>
#include <sstream>

namespace hookproof {

std::map<std::string, at::Tensor> tensors_of(const torch::nn::Module& root) {
  std::map<std::string, at::Tensor> tensors;
  for (const auto& named : {root.named_parameters(), root.named_buffers()}) {
    for (const auto& item : named) tensors[item.key()] = item.value();
  }
  return tensors;
}

void take_sgd_step(torch::nn::Module& root) {
  // With a power of two, every device rounds the update alike. Most updates are then too small for
  // a 16-bit type, so they show whether the exact weights get them.
  constexpr double rate = 1.0 / 256;
  std::vector<at::Tensor> weights;
  for (const at::Tensor& weight : root.parameters()) {
    const auto is_tied = [&](const at::Tensor& other) { return other.is_same(weight); };
    if (std::ranges::none_of(weights, is_tied)) weights.push_back(weight);
  }
  torch::optim::SGD(weights, rate).step();
  root.zero_grad();
}

void write_to(torch::nn::Module& root, double value, bool through_data) {
  const torch::NoGradGuard no_grad;
  for (const auto& [path, tensor] : tensors_of(root)) {
    if (!tensor.is_floating_point() || tensor.numel() == 0) continue;
    at::Tensor element = through_data ? tensor.data() : tensor;
    while (element.dim() > 0) element = element[0];
    element.fill_(value);
  }
}

void save_and_load(const torch::nn::Module& from, torch::nn::Module& to) {
  std::stringstream file;
  torch::serialize::OutputArchive output;
  from.save(output);
  output.save_to(file);
  torch::serialize::InputArchive input;
  input.load_from(file);
  to.load(input);
}

void move_with_gradients(torch::nn::Module& root, c10::Device device) {
  root.to(device);
  for (const at::Tensor& weight : root.parameters()) {
    if (weight.grad().defined()) weight.mutable_grad() = weight.grad().to(device);
  }
}

}  // namespace hookproof
