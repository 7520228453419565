// What users do to a model between its calls, through LibTorch's own functions.
#pragma once

#include <torch/nn/module.h>

#include <map>
#include <string>

namespace hookproof {

/// Returns the parameters and the buffers by their paths.
std::map<std::string, at::Tensor> tensors_of(const torch::nn::Module& root);

/// Takes one step of SGD, and discards the gradients.
void take_sgd_step(torch::nn::Module& root);
/// Sets the first element of each floating-point tensor, in place or through `data()`.
void write_to(torch::nn::Module& root, double value, bool through_data);
/// Saves one model to a file in memory, and loads that into the other.
void save_and_load(const torch::nn::Module& from, torch::nn::Module& to);
/// Unlike LibTorch's `to`, this moves the gradients too.
void move_with_gradients(torch::nn::Module& root, c10::Device device);

}  // namespace hookproof
