// The networks of the stock-hook lines, in LibTorch. They say what they ran, and on what.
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

/// What one step of a run is to do, and what it has seen.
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
  /// The root's children, or the blocks.
  std::vector<std::shared_ptr<torch::nn::Module>> blocks;
  /// The bytes of one weight, in which memory is counted.
  std::int64_t unit = 1;
};

/// On the CPU, with the same weights each time. Every module in it can be selected.
StockNetwork build_network(const std::vector<Module>& modules);
/// As a sampler's do, some steps differ little from the one before and some much.
torch::Tensor step_input(const std::vector<Module>& modules, std::size_t step, bool other_branch);

}  // namespace hookproof
