// Uses hooks on a transformer block to read attention maps, inject a mask, cache each guidance
// branch and apply weight norm. Exits with 1 if a step goes wrong.
#include <torch/torch.h>

#include <iostream>
#include <optional>
#include <tuple>

#include "hookchain/hookchain.h"

namespace nn = torch::nn;
using hookchain::Call;
using hookchain::Hooked;
using torch::Tensor;

namespace {

constexpr int tokens = 5;
constexpr int width = 16;

struct Block : nn::Module {
  Tensor forward(const Tensor& x, const std::optional<Tensor>& mask) {
    const Tensor normed = norm1(x);
    const Tensor y =
        x + std::get<0>(attention(normed, normed, normed, Tensor(), true, mask.value_or(Tensor())));
    return y + mlp->forward(norm2(y));
  }

  nn::LayerNorm norm1 = register_module("norm1", nn::LayerNorm(nn::LayerNormOptions({width})));
  Hooked<nn::MultiheadAttention> attention =
      register_module("attention", nn::MultiheadAttention(width, 2));
  nn::LayerNorm norm2 = register_module("norm2", nn::LayerNorm(nn::LayerNormOptions({width})));
  nn::Sequential mlp = register_module(
      "mlp",
      nn::Sequential(nn::Linear(width, 4 * width), nn::GELU(), nn::Linear(4 * width, width)));
};

/// Runs the module once in each context, and repeats that result until the next reset.
struct Cache : hookchain::AroundHook {
  void around(Call& call, const hookchain::Inner& inner) override {
    const auto tensor = saved->get();
    if (tensor->defined()) return call.set_output(*tensor);
    inner();
    *tensor = call.output();
  }
  std::shared_ptr<hookchain::State<Tensor>> saved = make_state<Tensor>();
};

bool report(const char* what, bool holds) {
  std::cout << (holds ? "ok: " : "WRONG: ") << what << '\n';
  return holds;
}

bool causal_attention(const Hooked<Block>& block, const Tensor& x) {
  using Pair = std::tuple<Tensor, Tensor>;
  Tensor map;
  const hookchain::ScopedHook watch = block->attention.hooks().add(
      hookchain::post<Pair>([&](const Pair& y) { map = std::get<1>(y); }));
  const hookchain::ScopedHook mask = block.hooks().add(hookchain::pre([](Call& call) {
    call.arg<std::optional<Tensor>>(1) =
        nn::TransformerImpl::generate_square_subsequent_mask(tokens);
  }));
  block(x, std::nullopt);
  return report("no token attends to a later one", map.triu(1).sum().item<double>() == 0);
}

bool cached_branches(const Hooked<Block>& block, const Tensor& x) {
  const hookchain::ScopedHook cache = block.hooks().add("cache", std::make_shared<Cache>());
  const hookchain::Tree tree(block.ptr());
  const auto step = [&](const char* branch, const Tensor& input) {
    const hookchain::ContextScope scope(tree, {branch});
    return block(input, std::nullopt);
  };
  const Tensor cond = step("cond", x);
  const bool apart = !step("uncond", -x).equal(cond) && step("cond", 2 * x).equal(cond);
  tree.reset();
  return report("each branch has its own cache until a reset",
                apart && !step("cond", 2 * x).equal(cond));
}

bool training_with_weight_norm(const Hooked<Block>& block, const Tensor& x) {
  const auto handle = hookchain::select<nn::Linear>(*block, "mlp.*")
                          .add("norm", hookchain::weight_norm<nn::Linear>());
  torch::optim::SGD optimizer(block->parameters(), 0.1);
  const auto loss = [&] { return block(x, std::nullopt).square().mean(); };
  const auto before = loss().item<double>();
  for (int step = 0; step < 20; ++step) {
    optimizer.zero_grad();
    loss().backward();
    optimizer.step();
  }
  const Tensor trained = loss();
  handle.remove();
  return report("it learns under weight norm, and keeps that without it",
                trained.item<double>() < before / 2 && loss().allclose(trained));
}

}  // namespace

int main() try {
  torch::manual_seed(0);
  const Hooked<Block> block;
  const Tensor x = torch::randn({tokens, 1, width});
  for (const auto step : {causal_attention, cached_branches, training_with_weight_norm}) {
    if (!step(block, x)) return 1;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
