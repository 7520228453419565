// Real torch::nn modules for a program's module tree, and their unhooked twins.
#pragma once

#include <torch/torch.h>

#include <array>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "model/program.h"
#include "properties/engine/probe.h"

namespace hookproof {

/// What flows through the modules. Every layer keeps the tensor's shape.
struct Signal {
  torch::Tensor tensor;
  Value value = 0;
};

/// Owns a real layer, or a real Sequential of further nodes, and reports its own forward.
class Node : public torch::nn::Module {
 public:
  Node(ModuleId id, ModuleKind kind, std::shared_ptr<torch::nn::Module> layer,
       std::shared_ptr<Recorder> recorder);

  Signal forward(const Signal& input);

  [[nodiscard]] ModuleId id() const { return id_; }
  /// Only for ModuleKind::sequential.
  torch::nn::SequentialImpl& sequential() { return *layer_->as<torch::nn::SequentialImpl>(); }

 private:
  ModuleId id_;
  ModuleKind kind_;
  std::shared_ptr<torch::nn::Module> layer_;
  std::shared_ptr<Recorder> recorder_;
};

/// One never-hooked layer of each kind, on one device. Each program gets copies of them.
class Twins {
 public:
  explicit Twins(torch::Device device);

  [[nodiscard]] std::shared_ptr<torch::nn::Module> copy(ModuleKind kind) const;
  [[nodiscard]] const torch::Tensor& input() const { return input_; }
  /// What these layers, in order, make of input().
  const torch::Tensor& output(const std::vector<ModuleKind>& kinds);

 private:
  std::array<std::shared_ptr<torch::nn::Module>, module_kind_names.size()> layers_;
  torch::Tensor input_;
  std::map<std::vector<ModuleKind>, torch::Tensor> outputs_;
};

}  // namespace hookproof
