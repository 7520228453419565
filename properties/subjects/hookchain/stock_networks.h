// The modules that stored programs of stock-hook lines declare. They record which ran, and where.
#pragma once

#include <torch/torch.h>

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "hookchain/hooked.h"
#include "model/program/program.h"
#include "model/program/trace.h"

namespace hookproof {

/// The instructions for one step of a run, followed by what the modules recorded during that step.
struct Route {
  std::set<ModuleId> omitted, reentered, raising;
  bool reversed = false;

  std::string path;
  std::set<std::string> devices;
  std::string unready;
};

struct StockNetwork {
  std::shared_ptr<Route> route = std::make_shared<Route>();
  std::shared_ptr<torch::nn::Module> root;
  std::function<torch::Tensor(const torch::Tensor&)> call;
  /// The root's children for a tree, or the blocks for a transformer.
  std::vector<std::shared_ptr<torch::nn::Module>> blocks;
  /// The size of one weight in bytes. Memory use is reported in this unit.
  std::int64_t unit = 1;
};

/// Builds the network on the CPU, with the same weights each time. Every module can be selected.
StockNetwork build_network(const std::vector<Module>& modules);
/// Returns a step's input. As in a sampler, it changes little at some steps and much at others.
torch::Tensor step_input(const std::vector<Module>& modules, std::size_t step, bool other_branch);

}  // namespace hookproof
