// Times set_context and reset as the tree and its stateful hooks grow, against LibTorch's own walk.
#include <benchmark/benchmark.h>
#include <torch/torch.h>

#include "hookchain/hookchain.h"

namespace {

struct Counter : hookchain::Hook {
  std::shared_ptr<hookchain::State<int>> count = make_state<int>();
};

/// Blocks of nine layers each, with the hooks spread evenly over the layers.
struct Model {
  Model(std::int64_t modules, std::int64_t hooks) {
    std::shared_ptr<torch::nn::Module> block;
    for (std::int64_t i = 0; i < modules; ++i) {
      if (i % 10 == 0) {
        block = root->register_module(std::to_string(i), std::make_shared<torch::nn::Module>());
        continue;
      }
      const auto layer = block->register_module(std::to_string(i), torch::nn::Identity());
      if (i % (modules / hooks) == 1) {
        handles.emplace_back(layer).hooks().add("counter", std::make_shared<Counter>());
      }
    }
  }

  std::shared_ptr<torch::nn::Module> root = std::make_shared<torch::nn::Module>();
  std::vector<hookchain::Hooked<torch::nn::Identity>> handles;
};

void set_context(benchmark::State& state) {
  const Model model(state.range(0), state.range(1));
  const hookchain::Tree tree(model.root);
  while (state.KeepRunning()) tree.set_context(hookchain::Context{"cond"});
}

void reset(benchmark::State& state) {
  const Model model(state.range(0), state.range(1));
  const hookchain::Tree tree(model.root);
  while (state.KeepRunning()) tree.reset();
}

void walk_with_libtorch(benchmark::State& state) {
  const Model model(state.range(0), state.range(1));
  while (state.KeepRunning()) benchmark::DoNotOptimize(model.root->modules());
}

const std::vector<std::vector<std::int64_t>> modules_by_hooks{{1'000, 10'000}, {10, 100}};
BENCHMARK(set_context)->ArgsProduct(modules_by_hooks);
BENCHMARK(reset)->ArgsProduct(modules_by_hooks);
BENCHMARK(walk_with_libtorch)->ArgsProduct(modules_by_hooks);

}  // namespace
