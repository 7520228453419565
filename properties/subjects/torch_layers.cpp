#include "properties/subjects/torch_layers.h"

namespace hookproof {
namespace {

namespace nn = torch::nn;

constexpr std::int64_t channels = 2;
constexpr std::int64_t width = 4;
constexpr std::size_t remembered_outputs = 10'000;

std::shared_ptr<nn::Module> make_layer(ModuleKind kind) {
  switch (kind) {
    case ModuleKind::linear: return nn::Linear(width, width).ptr();
    case ModuleKind::conv2d:
      return nn::Conv2d(nn::Conv2dOptions(channels, channels, 3).padding(1)).ptr();
    case ModuleKind::layernorm: return nn::LayerNorm(nn::LayerNormOptions({width})).ptr();
    case ModuleKind::attention: return nn::MultiheadAttention(width, 2).ptr();
    case ModuleKind::sequential: break;
  }
  return nn::Sequential().ptr();
}

torch::Tensor run_layer(nn::Module& layer, ModuleKind kind, const torch::Tensor& x) {
  switch (kind) {
    case ModuleKind::linear: return layer.as<nn::Linear>()->forward(x);
    case ModuleKind::conv2d: return layer.as<nn::Conv2d>()->forward(x);
    case ModuleKind::layernorm: return layer.as<nn::LayerNorm>()->forward(x);
    case ModuleKind::attention:
      return std::get<0>(layer.as<nn::MultiheadAttention>()->forward(x, x, x, {}, false));
    case ModuleKind::sequential: break;
  }
  return x;
}

}  // namespace

Node::Node(ModuleId id, ModuleKind kind, std::shared_ptr<nn::Module> layer,
           std::shared_ptr<Recorder> recorder)
    : id_(id),
      kind_(kind),
      layer_(register_module("layer", std::move(layer))),
      recorder_(std::move(recorder)) {}

Signal Node::forward(const Signal& input) {
  Signal output{run_layer(*layer_, kind_, input.tensor), recorder_->forward(id_, input.value)};
  // LibTorch refuses to run an empty Sequential.
  if (kind_ != ModuleKind::sequential || sequential().is_empty()) return output;
  return sequential().forward<Signal>(std::move(output));
}

Twins::Twins(torch::Device device) {
  torch::manual_seed(0);
  for (std::size_t kind = 0; kind < layers_.size(); ++kind) {
    layers_[kind] = make_layer(static_cast<ModuleKind>(kind));
    layers_[kind]->to(device);
  }
  input_ = torch::randn({channels, 2, width}).to(device);
  // A device's first use of a layer can take seconds, which must not look like a hang.
  for (std::size_t kind = 0; kind < layers_.size(); ++kind) output({static_cast<ModuleKind>(kind)});
}

std::shared_ptr<nn::Module> Twins::copy(ModuleKind kind) const {
  return layers_[static_cast<std::size_t>(kind)]->clone(input_.device());
}

const torch::Tensor& Twins::output(const std::vector<ModuleKind>& kinds) {
  if (outputs_.size() >= remembered_outputs) outputs_.clear();
  torch::Tensor& result = outputs_[kinds];
  if (!result.defined()) {
    torch::Tensor x = input_;
    for (const ModuleKind kind : kinds) {
      x = run_layer(*layers_[static_cast<std::size_t>(kind)], kind, x);
    }
    result = x;
  }
  return result;
}

}  // namespace hookproof
