// Real torch::nn modules for a program's layers, and the unhooked twins they are compared with.
#pragma once

#include <torch/torch.h>

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "hookproof/adapter.h"
#include "properties/engine/subject/inspectable.h"

namespace hookproof {

/// The input and output of every module. Every layer keeps the tensor's shape.
struct TensorAndValue {
  torch::Tensor tensor;
  Value value = 0;
};

/// Owns a real layer, or a real Sequential of further blocks, and reports its own forward.
class Block final : public torch::nn::Module {
 public:
  Block(Layer stands_for, std::shared_ptr<torch::nn::Module> inner);

  TensorAndValue forward(const TensorAndValue& input);
  /// Uses LibTorch's clone on the inner module. The copy keeps this `layer` until it is assigned.
  [[nodiscard]] std::shared_ptr<Module> clone(
      const std::optional<torch::Device>& device) const override;

  /// Returns the first weight of the inner module.
  [[nodiscard]] torch::Tensor weight() const { return inner_->parameters().front(); }
  [[nodiscard]] torch::OrderedDict<std::string, torch::Tensor> inner_weights() const;
  void hold_too(const torch::Tensor& weight);

  /// Returns null for a leaf.
  torch::nn::SequentialImpl* sequential() { return sequential_; }

  Layer layer;

 private:
  std::shared_ptr<torch::nn::Module> inner_;
  torch::nn::SequentialImpl* sequential_;
};

/// One never-hooked layer of each kind, on one device. Each program gets copies of them.
class Twins {
 public:
  using Kinds = std::vector<std::string_view>;

  Twins(torch::Device device, std::uint64_t seed);

  [[nodiscard]] std::shared_ptr<torch::nn::Module> copy(std::string_view kind) const;
  [[nodiscard]] const std::vector<torch::Tensor>& weights(std::string_view kind) const {
    return weights_.at(kind);
  }
  [[nodiscard]] const torch::Tensor& input() const { return input_; }
  /// Returns the result of running these layers on input(), in order. Valid until the next call.
  const torch::Tensor& output(const Kinds& kinds);
  /// Returns the gradient for input(), with input() also used as the gradient of the output.
  [[nodiscard]] torch::Tensor gradient(const Kinds& kinds) const;

 private:
  std::map<std::string_view, std::shared_ptr<torch::nn::Module>> layers_;
  std::map<std::string_view, std::vector<torch::Tensor>> weights_;
  torch::Tensor input_;
  std::map<Kinds, torch::Tensor> outputs_;
};

/// The modules of one program. This class does not depend on any hook library.
class LayerNetwork {
 public:
  LayerNetwork(const std::vector<Layer>& layers, Twins& twins);
  /// Clones `original`, and gives the copies these layers and the twins' weights.
  LayerNetwork(const LayerNetwork& original, const std::vector<Layer>& layers, Twins& twins);

  [[nodiscard]] const std::shared_ptr<Block>& block(ModuleId module) const {
    return blocks_[module];
  }
  /// Returns each Sequential that calls the module, with the module's index in it.
  [[nodiscard]] const auto& places(ModuleId module) const { return places_[module]; }

  [[nodiscard]] const torch::Tensor& input() const { return input_; }
  [[nodiscard]] bool equals_twin(ModuleId module, const torch::Tensor& output) const;
  /// Checks that the input's gradient matches the twins', and that each weight gets a gradient.
  [[nodiscard]] std::optional<ObservedChange> wrong_gradient(ModuleId module,
                                                             const torch::Tensor& input,
                                                             const torch::Tensor& output) const;
  /// Returns the first difference between a module and its state when it was built.
  [[nodiscard]] std::optional<ObservedChange> first_change() const;
  /// Saves and reloads the module. Returns false if its weights' names or values are then wrong.
  [[nodiscard]] bool reload(ModuleId module) const;

 private:
  explicit LayerNetwork(const std::vector<Layer>& layers, Twins* twins);
  void adopt(const std::shared_ptr<Block>& copy, const std::vector<Layer>& layers);
  void tie();
  void leaf_kinds(ModuleId module, Twins::Kinds& kinds, std::vector<ModuleId>* leaves) const;
  [[nodiscard]] std::shared_ptr<torch::nn::Module> fresh(ModuleId module) const;

  Twins* twins_;
  torch::Tensor input_;
  std::vector<std::shared_ptr<Block>> blocks_;
  std::vector<std::vector<std::pair<ModuleId, std::size_t>>> places_;
  /// The kinds of the leaves that each module runs, filled in at its first call.
  mutable std::vector<Twins::Kinds> kinds_under_;
};

}  // namespace hookproof
