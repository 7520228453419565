// Small hooks that are ready to use.
#pragma once

#include <torch/nn/module.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "hookchain/detail/signature.h"
#include "hookchain/hook.h"

namespace hookchain {

/// Keeps each output: a tensor, or the first tensor of a tuple or vector. Reset empties it. It is
/// thread-safe, and may be on several modules.
class Capture : public Hook {
 public:
  /// A `copy` is detached, and safe from later in-place operations. The `tensor` itself is for
  /// taking gradients, and keeps its graph alive.
  enum class Keep : std::uint8_t { copy, tensor };
  explicit Capture(Keep keep = Keep::copy) : keep_(keep) {}

  /// In the order in which the calls ended.
  [[nodiscard]] std::vector<at::Tensor> outputs() const;
  /// The same, and empties it.
  std::vector<at::Tensor> take();

  void post(Call& call) override;
  [[nodiscard]] bool stateful() const override { return true; }
  void reset(torch::nn::Module& /*module*/) override { take(); }

 private:
  Keep keep_;
  mutable std::mutex mutex_;
  std::vector<at::Tensor> outputs_;
};

/// Gives the module's first argument as its output, or for a tuple of two tensors the first two,
/// and runs nothing inside.
class Skip : public AroundHook {
 public:
  void around(Call& call, const Inner& inner) override;
};

/// Finds the first module whose output has a NaN: `select(*model, "*").add("nan", finder.hooks())`.
/// Each check waits for the device. Copies share what they find, and are thread-safe.
class NanFinder {
 public:
  struct Sighting {
    std::string path;
    /// An argument had one as the call began, so it comes from something that is not hooked.
    bool in_input = false;
  };

  NanFinder();
  /// Makes the hook for a module, given its path. A reset of any of them forgets the sighting.
  [[nodiscard]] std::function<std::shared_ptr<Hook>(const std::string&)> hooks() const;
  [[nodiscard]] std::optional<Sighting> first() const;

 private:
  struct Shared;
  class Watch;
  std::shared_ptr<Shared> shared_;
};

namespace detail {
/// `weight_of` gives the module's member, or null for a module of another type.
std::shared_ptr<Hook> weight_norm(at::Tensor* (*weight_of)(torch::nn::Module&), std::int64_t dim);
}  // namespace detail

/// Splits a `Module`'s parameter `weight` into a length, `weight_g`, and a direction, `weight_v`,
/// as Python's weight_norm does, and joins them before each call. Removal joins them for good.
/// `dim` is the dimension that keeps its own lengths, or -1 for one length in all.
///
/// Make the optimizer after adding it. While it is on, the module cannot be cloned or be called
/// from two threads at once. Adding it throws if the module is of another type or has no such
/// parameter.
template <class Module>
std::shared_ptr<Hook> weight_norm(std::int64_t dim = 0) {
  const auto weight_of = [](torch::nn::Module& module) -> at::Tensor* {
    auto* typed = dynamic_cast<typename detail::ImplOf<Module>::type*>(&module);
    return typed ? &typed->weight : nullptr;
  };
  return detail::weight_norm(weight_of, dim);
}

}  // namespace hookchain
