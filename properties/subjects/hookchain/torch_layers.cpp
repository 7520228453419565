#include "properties/subjects/hookchain/torch_layers.h"

#include <ATen/core/LegacyTypeDispatch.h>

#include <cstring>
#include <sstream>

namespace hookproof {
namespace {

namespace nn = torch::nn;

// The input has two dimensions, because a Linear takes twice as long on three.
constexpr std::int64_t rows = 2;
constexpr std::int64_t width = 4;
constexpr std::size_t remembered_outputs = 10'000;

torch::Tensor plain_copy(const torch::Tensor& tensor) {
  const at::AutoDispatchBelowADInplaceOrView without_autograd;
  return tensor.clone();
}

/// A deep copy of a layer. LibTorch's clone spends most of its time initialising new weights.
template <class Impl>
struct CopyOf : Impl {
  explicit CopyOf(const Impl& original) : Impl(original) {
    for (auto& item : this->parameters_) {
      if (item.value().defined()) item.value() = plain_copy(item.value()).set_requires_grad(true);
    }
    if constexpr (std::is_same_v<Impl, nn::MultiheadAttentionImpl>) {
      this->in_proj_weight = this->parameters_["in_proj_weight"];
      this->in_proj_bias = this->parameters_["in_proj_bias"];
      const std::shared_ptr<nn::LinearImpl> last =
          std::make_shared<CopyOf<nn::LinearImpl>>(*original.out_proj);
      this->out_proj = this->replace_module("out_proj", last);
    } else {
      this->weight = this->parameters_["weight"];
      this->bias = this->parameters_["bias"];
    }
  }
};

/// For tensors as small as these, equal() spends nearly all its time on setting up.
bool is_equal(const torch::Tensor& a, const torch::Tensor& b) {
  const auto is_plain = [](const torch::Tensor& t) { return t.is_cpu() && t.is_contiguous(); };
  const bool has_same_bytes = is_plain(a) && is_plain(b) && a.dtype() == b.dtype() &&
                              a.sizes() == b.sizes() &&
                              std::memcmp(a.const_data_ptr(), b.const_data_ptr(), a.nbytes()) == 0;
  return has_same_bytes || a.equal(b);
}

torch::Tensor run_leaf(nn::Module& leaf, const torch::Tensor& x) {
  // With gradients off, skip autograd's tracking of views, since these views are temporary.
  std::optional<at::AutoDispatchBelowADInplaceOrView> plain;
  if (!torch::GradMode::is_enabled()) plain.emplace();
  if (auto* linear = leaf.as<nn::Linear>()) return linear->forward(x);
  if (auto* convolution = leaf.as<nn::Conv2d>())
    return convolution->forward(x.unsqueeze(0)).squeeze(0);
  if (auto* norm = leaf.as<nn::LayerNorm>()) return norm->forward(x);
  const torch::Tensor batch = x.unsqueeze(1);
  return std::get<0>(leaf.as<nn::MultiheadAttention>()->forward(batch, batch, batch, {}, false))
      .squeeze(1);
}

bool same_weights(const nn::Module& a, const nn::Module& b) {
  const auto ours = a.named_parameters();
  const auto theirs = b.named_parameters();
  return std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end(), [](auto& x, auto& y) {
    return x.key() == y.key() && x.value().equal(y.value());
  });
}

}  // namespace

Block::Block(Layer stands_for, std::shared_ptr<nn::Module> inner)
    : layer(std::move(stands_for)),
      inner_(register_module("inner", std::move(inner))),
      sequential_(inner_->as<nn::SequentialImpl>()) {}

torch::OrderedDict<std::string, torch::Tensor> Block::inner_weights() const {
  // Looking into children is slow, even where there are none.
  return inner_->named_parameters(!inner_->children().empty());
}

TensorAndValue Block::forward(const TensorAndValue& input) {
  const Value value = layer.forward(input.value, torch::GradMode::is_enabled());
  auto* children = sequential();
  if (!children) return {run_leaf(*inner_, input.tensor), value};
  // LibTorch refuses to run an empty Sequential.
  TensorAndValue entered{input.tensor, value};
  return children->is_empty() ? entered : children->forward<TensorAndValue>(std::move(entered));
}

std::shared_ptr<nn::Module> Block::clone(const std::optional<torch::Device>& device) const {
  return std::make_shared<Block>(layer, inner_->clone(device));
}

void Block::hold_too(const torch::Tensor& weight) {
  register_parameter("tied" + std::to_string(parameters(false).size()), weight);
}

Twins::Twins(torch::Device device, std::uint64_t seed) {
  torch::manual_seed(seed);
  layers_ = {{"linear", nn::Linear(width, width).ptr()},
             {"conv2d", nn::Conv2d(nn::Conv2dOptions(1, 1, 3).padding(1)).ptr()},
             {"layernorm", nn::LayerNorm(nn::LayerNormOptions({width})).ptr()},
             {"attention", nn::MultiheadAttention(width, 2).ptr()}};
  input_ = torch::randn({rows, width}).to(device);
  // A LayerNorm's initial weights do not depend on the seed, so they are randomised here.
  for (auto& weight : layers_["layernorm"]->parameters()) weight.detach().uniform_(-1, 1);
  for (const auto& [kind, layer] : layers_) {
    layer->to(device);
    weights_[kind] = layer->parameters();
    // A device's first use of a layer can take seconds, which must not look like a hang.
    output({kind});
  }
}

std::shared_ptr<nn::Module> Twins::copy(std::string_view kind) const {
  if (kind == "sequential") return nn::Sequential().ptr();
  const nn::Module& layer = *layers_.at(kind);
  const auto copy_of = []<class Impl>(const Impl* original) {
    return std::make_shared<CopyOf<Impl>>(*original);
  };
  if (kind == "linear") return copy_of(layer.as<nn::Linear>());
  if (kind == "conv2d") return copy_of(layer.as<nn::Conv2d>());
  if (kind == "layernorm") return copy_of(layer.as<nn::LayerNorm>());
  return copy_of(layer.as<nn::MultiheadAttention>());
}

const torch::Tensor& Twins::output(const Kinds& kinds) {
  if (outputs_.size() >= remembered_outputs) outputs_.clear();
  torch::Tensor& result = outputs_[kinds];
  if (!result.defined()) {
    const torch::NoGradGuard no_grad;
    torch::Tensor x = input_;
    for (const auto kind : kinds) x = run_leaf(*layers_.at(kind), x);
    result = x;
  }
  return result;
}

torch::Tensor Twins::gradient(const Kinds& kinds) const {
  const torch::Tensor x = input_.clone().requires_grad_();
  torch::Tensor output = x;
  for (const auto kind : kinds) output = run_leaf(*layers_.at(kind), output);
  return torch::autograd::grad({output}, {x}, {input_}).front();
}

LayerNetwork::LayerNetwork(const std::vector<Layer>& layers, Twins* twins)
    : twins_(twins),
      input_(plain_copy(twins->input())),
      blocks_(layers.size()),
      places_(layers.size()),
      kinds_under_(layers.size()) {
  for (const Layer& layer : layers) {
    for (std::size_t i = 0; i < layer.children().size(); ++i) {
      places_[layer.children()[i]].emplace_back(layer.id(), i);
    }
  }
}

LayerNetwork::LayerNetwork(const std::vector<Layer>& layers, Twins& twins)
    : LayerNetwork(layers, &twins) {
  for (const Layer& layer : layers) {
    blocks_[layer.id()] = std::make_shared<Block>(layer, twins.copy(layer.kind()));
  }
  for (const auto& block : blocks_) {
    for (const ModuleId child : block->layer.children())
      block->sequential()->push_back(blocks_[child]);
  }
  tie();
}

LayerNetwork::LayerNetwork(const LayerNetwork& original, const std::vector<Layer>& layers,
                           Twins& twins)
    : LayerNetwork(layers, &twins) {
  for (ModuleId id = 0; id < layers.size(); ++id) {
    if (!places_[id].empty()) continue;
    adopt(std::static_pointer_cast<Block>(original.blocks_[id]->clone(std::nullopt)), layers);
  }
  tie();
}

void LayerNetwork::tie() {
  for (const auto& block : blocks_) {
    for (const ModuleId owner : block->layer.ties()) block->hold_too(blocks_[owner]->weight());
  }
}

void LayerNetwork::adopt(const std::shared_ptr<Block>& copy, const std::vector<Layer>& layers) {
  copy->layer = layers[copy->layer.id()];
  blocks_[copy->layer.id()] = copy;
  auto* sequential = copy->sequential();
  if (!sequential) {
    // Set the weights in place, so that the original changes too if the clone shares its memory.
    const auto& weights = twins_->weights(copy->layer.kind());
    const auto parameters = copy->parameters();
    for (std::size_t i = 0; i < weights.size(); ++i)
      parameters.at(i).detach().copy_(weights[i].detach());
    return;
  }
  for (std::size_t i = 0; i < sequential->size(); ++i) {
    const auto child = sequential->ptr<Block>(i);
    const auto first = blocks_[child->layer.id()];
    if (!first) {
      adopt(child, layers);
      continue;
    }
    // LibTorch's clone duplicates a shared module, so the sharing is restored here.
    sequential->begin()[static_cast<std::ptrdiff_t>(i)] = nn::AnyModule(first);
    sequential->replace_module(std::to_string(i), first);
  }
}

void LayerNetwork::leaf_kinds(ModuleId module, Twins::Kinds& kinds,
                              std::vector<ModuleId>* leaves) const {
  const Layer& layer = blocks_[module]->layer;
  if (layer.kind() != "sequential") kinds.push_back(layer.kind());
  if (layer.kind() != "sequential" && leaves) leaves->push_back(module);
  for (const ModuleId child : layer.children()) leaf_kinds(child, kinds, leaves);
}

bool LayerNetwork::equals_twin(ModuleId module, const torch::Tensor& output) const {
  Twins::Kinds& kinds = kinds_under_[module];
  if (kinds.empty()) leaf_kinds(module, kinds, nullptr);
  return is_equal(output, twins_->output(kinds));
}

std::optional<ObservedChange> LayerNetwork::wrong_gradient(ModuleId module,
                                                           const torch::Tensor& input,
                                                           const torch::Tensor& output) const {
  const std::string of_input = "gradient for the input";
  if (!output.requires_grad()) return ObservedChange{module, of_input, "there", "missing"};
  Twins::Kinds kinds;
  std::vector<ModuleId> leaves;
  leaf_kinds(module, kinds, &leaves);
  std::vector<torch::Tensor> wanted{input};
  for (const ModuleId leaf : leaves) wanted.push_back(blocks_[leaf]->weight());
  const auto gradients = torch::autograd::grad({output}, wanted, {input_}, false, false, true);
  if (!gradients[0].defined()) return ObservedChange{module, of_input, "there", "missing"};
  if (!gradients[0].allclose(twins_->gradient(kinds), 1e-4)) {
    return ObservedChange{module, of_input, "that of unhooked layers", "different"};
  }
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (gradients[i + 1].defined()) continue;
    return ObservedChange{leaves[i], "gradient for the weight", "there", "missing"};
  }
  return std::nullopt;
}

std::optional<ObservedChange> LayerNetwork::first_change() const {
  for (const auto& block : blocks_) {
    const ModuleId id = block->layer.id();
    if (!block->is_training()) return ObservedChange{id, "training", "true", "false"};
    if (!block->buffers(false).empty()) return ObservedChange{id, "buffer", "absent", "a tensor"};
    if (block->sequential()) continue;
    const auto& built = twins_->weights(block->layer.kind());
    const auto now = block->inner_weights();
    if (now.size() != built.size())
      return ObservedChange{id, "count of weights", "as built", "another"};
    for (std::size_t i = 0; i < built.size(); ++i) {
      const auto& [name, weight] = now[i].pair();
      if (!weight.requires_grad())
        return ObservedChange{id, name + ".requires_grad", "true", "false"};
      if (weight.device() != built[i].device() || weight.dtype() != built[i].dtype() ||
          !is_equal(weight, built[i])) {
        return ObservedChange{id, name, "as it was built", "changed"};
      }
    }
  }
  return std::nullopt;
}

std::shared_ptr<nn::Module> LayerNetwork::fresh(ModuleId module) const {
  const Layer& layer = blocks_[module]->layer;
  const auto block = std::make_shared<Block>(layer, twins_->copy(layer.kind()));
  for (const ModuleId child : layer.children()) {
    block->sequential()->push_back(std::static_pointer_cast<Block>(fresh(child)));
  }
  for (const ModuleId owner : layer.ties()) {
    block->hold_too(twins_->weights(blocks_[owner]->layer.kind()).front());
  }
  return block;
}

bool LayerNetwork::reload(ModuleId module) const {
  std::shared_ptr<nn::Module> hooked = blocks_[module];
  std::stringstream file;
  torch::save(hooked, file);
  for (auto& parameter : hooked->parameters()) parameter.detach().zero_();
  torch::load(hooked, file);
  return same_weights(*hooked, *fresh(module));
}

}  // namespace hookproof
