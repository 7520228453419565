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

/// Records each output, or the first tensor of an output that is a tuple or vector. A reset
/// discards the records. It is thread-safe, and may be added to several modules.
class Capture : public Hook {
 public:
  /// `copy` records a detached clone, which later in-place operations cannot change. `tensor`
  /// records the output itself, for taking gradients, and so keeps its graph alive.
  enum class Keep : std::uint8_t { copy, tensor };
  explicit Capture(Keep keep = Keep::copy) : keep_(keep) {}

  /// Returns the recorded outputs, in the order in which the calls ended.
  [[nodiscard]] std::vector<at::Tensor> outputs() const;
  /// Returns the recorded outputs and discards them.
  std::vector<at::Tensor> take();

  void post(Call& call) override;
  [[nodiscard]] bool stateful() const override { return true; }
  void reset(torch::nn::Module& /*module*/) override { take(); }

 private:
  Keep keep_;
  mutable std::mutex mutex_;
  std::vector<at::Tensor> outputs_;
};

/// Skips the older hooks and the forward, and returns the first argument as the output. If the
/// forward returns a tuple of two tensors, the output is the first two arguments.
class Skip : public AroundHook {
 public:
  void around(Call& call, const Inner& inner) override;
};

/// Finds the first module whose output has a NaN: `select(*model, "*").add("nan", finder.hooks())`.
/// Each check waits for the device. Copies of a finder share one result, and are thread-safe.
class NanFinder {
 public:
  struct Sighting {
    std::string path;
    /// An argument already had a NaN, so the NaN comes from something that is not hooked.
    bool in_input = false;
  };

  NanFinder();
  /// Returns a factory for Selection::add. Resetting any of its hooks clears the result.
  [[nodiscard]] std::function<std::shared_ptr<Hook>(const std::string&)> hooks() const;
  /// Returns the first NaN that was found since the last reset, if any.
  [[nodiscard]] std::optional<Sighting> first() const;

 private:
  struct Shared;
  class Watch;
  std::shared_ptr<Shared> shared_;
};

namespace detail {
/// `weight_of` returns the module's `weight` member, or null for a module of another type.
std::shared_ptr<Hook> weight_norm(at::Tensor* (*weight_of)(torch::nn::Module&), std::int64_t dim);
}  // namespace detail

/// Returns a hook that splits a `Module`'s `weight` into a magnitude, `weight_g`, and a direction,
/// `weight_v`, as Python's weight_norm does. Each index of `dim` has its own magnitude; -1 means
/// one in all. A direction that is all zeros gives zeros, and can still be trained.
///
/// `weight_v` is the original tensor, and removal writes the product back into it. So the weight
/// stays in the same memory, and whatever was tied to it stays tied and sees that product.
///
/// The two parts are the module's parameters, so create the optimizer after adding the hook. The
/// member `weight` is computed for each call. Between calls it would be stale, so reading or
/// writing its values throws. clone() throws too, and so does loading a file with the other form of
/// the weight. Do those inside a PlainWeights.
///
/// It runs inside the module's other hooks, whenever they were added. Threads that call the module
/// at once take turns. Adding it throws if the module has another type, has no such parameter, or
/// has a weight with no dimension `dim`.
template <class Module>
std::shared_ptr<Hook> weight_norm(std::int64_t dim = 0) {
  const auto weight_of = [](torch::nn::Module& module) -> at::Tensor* {
    auto* typed = dynamic_cast<typename detail::ImplOf<Module>::type*>(&module);
    return typed ? &typed->weight : nullptr;
  };
  return detail::weight_norm(weight_of, dim);
}

/// While this object exists, each module under `root` that has weight norm has one ordinary
/// parameter `weight` in place of its two parts. So it can be read, written, cloned, saved and
/// loaded like a module with no hook.
///
/// At the end the same two tensors come back, so an optimizer can go on. They change only if the
/// weight has. Scopes may nest, and may overlap in several threads that use the model only inside
/// one. Like register_parameter(), its start and end must not overlap another thread's use.
class [[nodiscard]] PlainWeights {
 public:
  explicit PlainWeights(torch::nn::Module& root);
  PlainWeights(const PlainWeights&) = delete;
  PlainWeights& operator=(const PlainWeights&) = delete;
  ~PlainWeights();

 private:
  std::shared_ptr<void> lease_;
};

}  // namespace hookchain
