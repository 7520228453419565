// The small LibTorch models of hookchain's networks, and the ways in which they are called.
#pragma once

#include <torch/nn/module.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hookproof/network.h"

namespace hookproof {

/// Hooks can be put on the root and on each of its children.
struct Model {
  [[nodiscard]] torch::nn::Module* get() const { return root.get(); }

  std::shared_ptr<torch::nn::Module> root;
  /// `route` is one of the model's own words, or empty.
  std::function<at::Tensor(const at::Tensor& input, const std::string& route)> forward;
  std::vector<std::int64_t> input_sizes;
};

/// Rounds to bfloat16 and back. The gradient passes through unchanged.
at::Tensor rounded(const at::Tensor& weight);

/// These two round each parameter to bfloat16 as they use it, so casting to that type changes no
/// result, and a model with no hooks is an exact twin.
///
/// The tower has the residual blocks `0` to `4`. The root and `4` share a weight, and so do `0` and
/// `3`. The routes are `reversed`, `short`, `twice` and `reentered`.
Model build_tower(std::int64_t width);
/// Its children return a view of a weight, a view that is made without gradients and, on any route
/// but the empty one, a weight itself. `overwrite` writes to those, and `tally` updates buffers.
Model build_tables();
/// A Sequential of LibTorch's own layers, with a convolution, batch and layer norm, and `linear`s.
Model build_layers();
/// Two `linear`s, of which the last starts at zero, as an adapter does.
Model build_zeroed_layers();

using ModelCall = std::function<std::vector<at::Tensor>(Model&, c10::Device)>;
/// Each of these calls has a context for the hooks that need one, and resets them at its end.
ModelCall call_once(const std::string& route = "");
/// As in a sampler with guidance, the input changes little at some steps and much at others.
ModelCall call_in_steps();
/// Changes every parameter as soon as the forward has returned, and back once the output is there.
ModelCall call_and_write();

}  // namespace hookproof
