// Runs first_block_cache over drifting inputs, and saves the weights, inputs, decisions and outputs
// for test_cache.py to repeat on diffusers. Usage: cache_record FILE
#include <torch/torch.h>

#include <fstream>
#include <iostream>

#include "hookchain/hookchain.h"

namespace {

namespace nn = torch::nn;
using torch::Tensor;
using Streams = std::tuple<Tensor, Tensor>;

/// As in Flux, the main stream comes first in the arguments and last in the result.
struct Block : nn::Module {
  Tensor weight = register_parameter("weight", torch::randn({8, 8}) / 3);
  int runs = 0;
  Streams forward(const Tensor& x, const Tensor& text) {
    ++runs;
    return {text + x.matmul(weight).sin(), x + (x + text).matmul(weight).tanh()};
  }
};

struct Net : nn::Module {
  Net() {
    for (const char* name : {"a", "b", "c", "d"}) {
      blocks.emplace_back(register_module(name, std::make_shared<Block>()));
    }
  }
  Tensor forward(Tensor x) {
    Tensor text = x.flip(0);
    for (const auto& block : blocks) std::tie(text, x) = block(x, text);
    return torch::stack({x, text});
  }
  std::vector<hookchain::Hooked<Block>> blocks;
};

c10::IValue record(double threshold) {
  const auto net = std::make_shared<Net>();
  hookchain::first_block_cache(hookchain::select<Block>(*net), {threshold, 1});
  const hookchain::Tree tree(net);
  std::vector<c10::IValue> steps;
  Tensor x = torch::randn({2, 8});
  for (int step = 0; step < 200; ++step) {
    const bool resets = step % 67 == 66;
    if (resets) tree.reset();
    // Every seventh is an exact repeat.
    if (step % 7 != 0) x = x + torch::randn({2, 8}) * torch::rand({}).pow(3) / 8;
    const std::string context = step % 3 == 2 ? "uncond" : "cond";
    const hookchain::ContextScope scope(tree, {context});
    const int before = net->blocks.back()->runs;
    const Tensor output = net->forward(x);
    steps.emplace_back(c10::ivalue::Tuple::create(
        {resets, context, x, net->blocks.back()->runs > before, output}));
  }
  return c10::ivalue::Tuple::create(threshold, torch::stack(net->parameters()),
                                    c10::ivalue::Tuple::create(steps));
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const torch::NoGradGuard no_grad;
  torch::manual_seed(0);
  std::vector<c10::IValue> runs;
  for (const double threshold : {-1.0, 0.0, 0.02, 0.05, 0.2}) runs.push_back(record(threshold));
  const std::vector<char> bytes = torch::pickle_save(c10::ivalue::Tuple::create(runs));
  std::ofstream(argv[1], std::ios::binary).write(bytes.data(), std::ssize(bytes));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
