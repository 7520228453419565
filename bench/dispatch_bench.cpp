// Measures the cost of a hook in hookchain, a bare array of virtual calls, diffusers and Python's
// nn.Module. Every hook has a pre and a post callback that do nothing. bench/run prints ratios.
#include <benchmark/benchmark.h>
#include <pybind11/embed.h>
#include <torch/torch.h>

#include <algorithm>
#include <chrono>
#include <iostream>

#include "hookchain/hookchain.h"

namespace py = pybind11;

namespace {

struct Idle : hookchain::Hook {
  void pre(hookchain::Call& /*call*/) override { benchmark::ClobberMemory(); }
  void post(hookchain::Call& /*call*/) override { benchmark::ClobberMemory(); }
};

struct Bare {
  virtual ~Bare() = default;
  virtual void pre(const torch::Tensor& x) = 0;
  virtual void post(const torch::Tensor& y) = 0;
};
struct BareIdle : Bare {
  void pre(const torch::Tensor& /*x*/) override { benchmark::ClobberMemory(); }
  void post(const torch::Tensor& /*y*/) override { benchmark::ClobberMemory(); }
};

void hooks_hookchain(benchmark::State& state) {
  const hookchain::Hooked<torch::nn::Identity> layer;
  for (std::int64_t i = 0; i < state.range(0); ++i) layer.hooks().add(std::make_shared<Idle>());
  const auto x = torch::ones({4});
  while (state.KeepRunning()) benchmark::DoNotOptimize(layer(x));
}

void hooks_array(benchmark::State& state) {
  torch::nn::Identity layer;
  std::vector<std::unique_ptr<Bare>> hooks(static_cast<std::size_t>(state.range(0)));
  for (auto& hook : hooks) hook = std::make_unique<BareIdle>();
  benchmark::DoNotOptimize(hooks);
  const auto x = torch::ones({4});
  while (state.KeepRunning()) {
    for (const auto& hook : hooks) hook->pre(x);
    auto y = layer(x);
    for (std::size_t i = hooks.size(); i > 0;) hooks[--i]->post(y);
    benchmark::DoNotOptimize(y);
  }
}

void hooks_in_python(benchmark::State& state, const char* library) {
  const py::object call = py::module_::import("peers").attr(library)(state.range(0));
  while (state.KeepRunning()) call();
}

template <class Holder>
double time_batch(Holder& layer, const torch::Tensor& x) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < 20; ++i) benchmark::DoNotOptimize(layer(x));
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Times a plain and a Hooked Linear alternately, because separate benchmarks would be too noisy.
void linear_without_hooks(benchmark::State& state) {
  const torch::NoGradGuard no_grad;
  torch::nn::Linear plain(4, 4);
  const hookchain::Hooked<torch::nn::Linear> hooked = plain;
  const auto x = torch::ones({4, 4});
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    const double before = time_batch(plain, x);
    const double ours = time_batch(hooked, x) + time_batch(hooked, x);
    ratios.push_back(ours / (before + time_batch(plain, x)));
  }
  std::sort(ratios.begin(), ratios.end());
  state.counters["hooked_over_plain"] = ratios[ratios.size() / 2];
}

}  // namespace

int main(int argc, char** argv) try {
  const py::scoped_interpreter python;
  py::module_::import("sys").attr("path").attr("insert")(0, PEERS_FOLDER);
  torch::set_num_threads(1);
  for (auto* sized :
       {benchmark::RegisterBenchmark("hooks/hookchain", hooks_hookchain),
        benchmark::RegisterBenchmark("hooks/array", hooks_array),
        benchmark::RegisterBenchmark("hooks/diffusers", hooks_in_python, "in_diffusers"),
        benchmark::RegisterBenchmark("hooks/python", hooks_in_python, "in_torch")}) {
    sized->Arg(1)->Arg(8)->Arg(64);
  }
  benchmark::RegisterBenchmark("linear", linear_without_hooks);
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
