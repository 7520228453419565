// Real torch::nn modules for a program's layers, and their unhooked twins.
#pragma once

#include <torch/torch.h>

#include <map>
#include <memory>
#include <string_view>
#include <vector>

#include "hookproof/adapter.h"
#include "properties/engine/subject/inspectable.h"

namespace hookproof {

/// What flows through the modules. Every layer keeps the tensor's shape.
struct TensorAndValue {
  torch::Tensor tensor;
  Value value = 0;
};

/// Owns a real layer, or a real Sequential of further blocks, and reports its own forward.
class Block : public torch::nn::Module {
 public:
  Block(Layer stands_for, std::shared_ptr<torch::nn::Module> inner);

  TensorAndValue forward(const TensorAndValue& input);
  /// By LibTorch's own clone of what it owns. The copy has the same layer until it is given
  /// another.
  [[nodiscard]] std::shared_ptr<Module> clone(
      const std::optional<torch::Device>& device) const override;

  /// Its own first weight.
  [[nodiscard]] torch::Tensor weight() const { return inner_->parameters().front(); }
  void hold_too(const torch::Tensor& weight);

  /// Null for a leaf.
  torch::nn::SequentialImpl* sequential() { return inner_->as<torch::nn::SequentialImpl>(); }

  Layer layer;

 private:
  std::shared_ptr<torch::nn::Module> inner_;
};

/// One never-hooked layer of each kind, on one device. Each program gets copies of them.
class Twins {
 public:
  using Kinds = std::vector<std::string_view>;

  Twins(torch::Device device, std::uint64_t seed);

  [[nodiscard]] std::shared_ptr<torch::nn::Module> copy(std::string_view kind) const;
  [[nodiscard]] std::vector<torch::Tensor> weights(std::string_view kind) const {
    return layers_.at(kind)->parameters();
  }
  [[nodiscard]] const torch::Tensor& input() const { return input_; }
  /// What these layers, in order, make of input().
  const torch::Tensor& output(const Kinds& kinds);
  /// For that input, with input() as the gradient of their output too.
  [[nodiscard]] torch::Tensor gradient(const Kinds& kinds) const;

 private:
  std::map<std::string_view, std::shared_ptr<torch::nn::Module>> layers_;
  torch::Tensor input_;
  std::map<Kinds, torch::Tensor> outputs_;
};

/// The modules of one program, with no hook library in sight.
class Network {
 public:
  Network(const std::vector<Layer>& layers, Twins& twins);
  /// Clones `original`, and gives the copies these layers and the twins' weights.
  Network(const Network& original, const std::vector<Layer>& layers, Twins& twins);

  [[nodiscard]] const std::shared_ptr<Block>& block(ModuleId module) const {
    return blocks_[module];
  }
  /// Each Sequential that calls the module, and the index there.
  [[nodiscard]] const auto& places(ModuleId module) const { return places_[module]; }

  [[nodiscard]] const torch::Tensor& input() const { return input_; }
  [[nodiscard]] bool equals_twin(ModuleId module, const torch::Tensor& output) const;
  /// The input's gradient must be the twins', and each weight must get one.
  [[nodiscard]] std::optional<ObservedChange> wrong_gradient(ModuleId module,
                                                             const torch::Tensor& input,
                                                             const torch::Tensor& output) const;
  /// The first way in which a module is not as it was built.
  [[nodiscard]] std::optional<ObservedChange> first_change() const;
  /// False if the names or the values that come back are not the twins'.
  [[nodiscard]] bool reload(ModuleId module) const;

 private:
  explicit Network(const std::vector<Layer>& layers, Twins* twins);
  void adopt(const std::shared_ptr<Block>& copy, const std::vector<Layer>& layers);
  void tie();
  void leaf_kinds(ModuleId module, Twins::Kinds& kinds, std::vector<ModuleId>* leaves) const;
  [[nodiscard]] std::shared_ptr<torch::nn::Module> fresh(ModuleId module) const;

  Twins* twins_;
  torch::Tensor input_;
  std::vector<std::shared_ptr<Block>> blocks_;
  std::vector<std::vector<std::pair<ModuleId, std::size_t>>> places_;
};

}  // namespace hookproof
