#include <gtest/gtest.h>
#include <torch/torch.h>

#include <cstdlib>
#include <new>

#include "hookchain/hookchain.h"

namespace {
thread_local std::size_t allocations = 0;
}

void* operator new(std::size_t size) {
  ++allocations;
  if (void* memory = std::malloc(std::max<std::size_t>(size, 1))) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { std::free(memory); }

namespace hookchain::tests {
namespace {

template <class Work>
std::size_t allocations_in(const Work& work) {
  work();
  const std::size_t before = allocations;
  work();
  return allocations - before;
}

void add_hooks(Registry& hooks, std::size_t& runs) {
  for (int i = 0; i < 32; ++i) {
    hooks.add(pre([&](Call&) { ++runs; }));
    hooks.add(around([](Call&, const Inner& inner) { inner(); }));
  }
}

TEST(Dispatch, MakesNoHeapAllocation) {
  const Hooked<torch::nn::Identity> layer;
  const auto x = torch::ones({2});
  std::size_t runs = 0;
  EXPECT_GT(allocations_in([&] { layer.hooks().add(std::make_shared<Hook>()); }), 0U);
  add_hooks(layer.hooks(), runs);
  EXPECT_EQ(allocations_in([&] { layer(x); }), 0U);
  EXPECT_EQ(runs, 64U);
}

TEST(Dispatch, AddsNoAllocationToThoseOfASequential) {
  torch::nn::Sequential model(torch::nn::Identity{});
  const auto x = torch::ones({2});
  const std::size_t plain = allocations_in([&] { model->forward(x); });
  std::size_t runs = 0;
  add_hooks(hook_child<torch::nn::Identity>(*model, 0).hooks(), runs);
  EXPECT_LE(allocations_in([&] { model->forward(x); }), plain);
  EXPECT_EQ(runs, 64U);
}

}  // namespace
}  // namespace hookchain::tests
