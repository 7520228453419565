#include "properties/subjects/network/edits.h"

#include <torch/optim.h>
#include <torch/serialize.h>
#include <torch/utils.h>

#include <algorithm>
#include <sstream>

namespace hookproof {
namespace {

namespace optim = torch::optim;
using Tensors = std::vector<at::Tensor>;

/// With a power of two, every device rounds SGD's update alike. Most updates are then too small for
/// a 16-bit type, so they show whether the exact weights get them.
constexpr double rate = 1.0 / 256;

Tensors untied_parameters(const torch::nn::Module& root) {
  Tensors weights;
  for (const at::Tensor& weight : root.parameters()) {
    const auto is_tied = [&](const at::Tensor& other) { return other.is_same(weight); };
    if (std::ranges::none_of(weights, is_tied)) weights.push_back(weight);
  }
  return weights;
}

std::unique_ptr<optim::Optimizer> make_optimizer(const std::string& kind, const Tensors& weights) {
  if (kind == "adagrad") return std::make_unique<optim::Adagrad>(weights, rate);
  if (kind == "rmsprop") return std::make_unique<optim::RMSprop>(weights, rate / 16);
  return std::make_unique<optim::AdamW>(weights, rate);
}

void change(at::Tensor tensor, const Statement& line, double value) {
  if (line.has("data")) tensor = tensor.data();
  if (line.has("zeros")) {
    (tensor.dim() > 0 ? tensor[0] : tensor).zero_();
  } else if (line["by"] == "pointer" && tensor.is_cpu() && tensor.scalar_type() == at::kFloat) {
    *tensor.data_ptr<float>() = static_cast<float>(value);
  } else {
    while (tensor.dim() > 0) tensor = tensor[0];
    tensor.fill_(value);
  }
}

}  // namespace

std::map<std::string, at::Tensor> tensors_of(const torch::nn::Module& root) {
  std::map<std::string, at::Tensor> tensors;
  for (const auto& named : {root.named_parameters(), root.named_buffers()}) {
    for (const auto& item : named) tensors[item.key()] = item.value();
  }
  return tensors;
}

void seed(const std::string& name) { torch::manual_seed(std::hash<std::string>()(name)); }

void take_sgd_step(torch::nn::Module& root) {
  optim::SGD(untied_parameters(root), rate).step();
  root.zero_grad();
}

// These optimizers round differently on a GPU, and a toggle may keep a weight on the host while the
// twin has it on the device. So a weight that is on a device is updated through a copy on the host.
void fit(torch::nn::Module& root, const std::string& optimizer,
         const std::function<void()>& backward) {
  constexpr int steps = 2;
  const Tensors weights = untied_parameters(root);
  Tensors on_host;
  for (const at::Tensor& weight : weights)
    on_host.push_back(weight.is_cpu() ? weight : weight.detach().cpu());
  const auto stepper = make_optimizer(optimizer, on_host);
  for (int step = 0; step < steps; ++step) {
    root.zero_grad();
    backward();
    const torch::NoGradGuard no_grad;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (weights[i].grad().defined()) on_host[i].mutable_grad() = weights[i].grad().cpu();
    }
    stepper->step();
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (!weights[i].is_same(on_host[i])) weights[i].copy_(on_host[i]);
    }
  }
  root.zero_grad();
}

void write_to(torch::nn::Module& root, const Statement& line, double value,
              const std::map<std::string, at::Tensor>& others) {
  const torch::NoGradGuard no_grad;
  const auto buffers = root.named_buffers();
  for (auto& [name, tensor] : tensors_of(root)) {
    if (!tensor.is_floating_point() || tensor.numel() == 0) continue;
    // A buffer may be a variance, and one of zero would magnify every rounding error.
    if (line.has("zeros") && buffers.contains(name)) continue;
    const at::Tensor& source = others.contains(name) ? others.at(name) : tensor;
    const at::Tensor changed = replaces_tensors(line) ? source.to(tensor.device()).clone() : tensor;
    change(changed, line, value);
    if (line["by"] == "set-data") tensor.set_data(changed);
    if (line["by"] != "load") continue;
    std::stringstream file;
    torch::save(changed, file);
    torch::load(tensor, file);
  }
}

bool replaces_tensors(const Statement& line) {
  return line.is(NetworkLine::to) || line.is(NetworkLine::load) || line.is(NetworkLine::place) ||
         line["by"] == "set-data" || line["by"] == "load";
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
