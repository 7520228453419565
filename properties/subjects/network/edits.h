// What users do to a model between its calls, through LibTorch's own functions.
#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <map>
#include <string>

#include "model/program/statement.h"

namespace hookproof {

/// Returns the parameters and the buffers by their paths.
std::map<std::string, at::Tensor> tensors_of(const torch::nn::Module& root);

/// Makes random weights, inputs and dropout come out the same in the twin.
void seed(const std::string& name);

/// Takes one step of SGD, and discards the gradients.
void take_sgd_step(torch::nn::Module& root);
/// Makes an optimizer of that kind, and takes a few steps. `backward` adds up the gradients.
void fit(torch::nn::Module& root, const std::string& optimizer,
         const std::function<void()>& backward);
/// Performs a `write` line, which puts `value` into each floating-point tensor. If the line
/// replaces the tensors, the new ones are those of `others` that have the same names.
void write_to(torch::nn::Module& root, const Statement& line, double value,
              const std::map<std::string, at::Tensor>& others);
/// Whether the line gives the tensors new memory, which would not be fit for training if it were
/// made under InferenceMode.
bool replaces_tensors(const Statement& line);
/// Saves one model to a file in memory, and loads that into the other.
void save_and_load(const torch::nn::Module& from, torch::nn::Module& to);
/// Unlike LibTorch's `to`, this moves the gradients too.
void move_with_gradients(torch::nn::Module& root, c10::Device device);

}  // namespace hookproof
