// Declares a network of LibTorch modules, with features that are switched on and off.
// docs/networks-cpp.md is the manual. Link hookproof::network.
#pragma once

#include <torch/nn/module.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "hookproof/check.h"

namespace hookproof {

/// What a toggle promises. The fields mean what the options of Python's hookproof.Toggle mean.
struct ToggleOptions {
  bool changes_output = false;
  bool moves = false;
  /// It moves, and leaves no parameter or buffer on the accelerator after a call.
  bool offloads = false;
  bool trains = true;
  std::vector<std::string> needs{};
  std::vector<std::string> excludes{};
  double rtol = 0;
  double atol = 0;
  std::vector<std::string> leaves{};
  /// It moves, and the network's `threads` holds all the same while it is on.
  bool threads = false;
  /// The options of `enable_with`, each with its choices. The simplest choice comes first.
  std::map<std::string, std::vector<std::string>> choices{};
  /// If this is not zero, the accelerator may hold at most so many bytes in a call with no other
  /// toggle, and must be empty again at the end of each program.
  std::int64_t most_bytes = 0;
  std::vector<std::string> overrides{};
  bool other_draws = false;
  bool new_optimizer = false;
};

/// One choice for each of a toggle's options.
using Chosen = std::map<std::string, std::string>;

/// Switches a toggle off again. An empty one makes the toggle one-way.
using Disable = std::function<void()>;

/// A feature that users switch on. Its functions refuse by throwing std::invalid_argument.
template <class Model>
struct Toggle {
  std::function<Disable(Model& model, c10::Device device)> enable{};
  ToggleOptions options{};
  /// An independent way to the same result, which the twin uses in place of `enable`.
  std::function<void(Model& model, c10::Device device)> reference{};
  /// Takes the place of `enable` for a toggle that has `choices`.
  std::function<Disable(Model& model, c10::Device device, const Chosen& chosen)> enable_with{};
};

/// `Model` is a module holder, or a shared pointer to a module.
template <class Model>
struct Network {
  /// Returns a new model each time. hookproof seeds LibTorch before each of these functions.
  std::function<Model()> build;
  std::map<std::string, std::function<std::vector<at::Tensor>(Model& model, c10::Device device)>>
      calls;
  std::vector<std::pair<std::string, Toggle<Model>>> toggles{};
  /// Programs also save, load, clone, convert, train and write to the model while toggles are on.
  /// It must be Cloneable, and the calls must make their inputs in LibTorch's default type.
  bool is_edited = false;
  /// Two threads may call one model at once, and may clone it at once if it is edited.
  bool threads = false;
  /// The paths of the modules on which probes and exceptions are put, with "root" for the model.
  /// By default they are up to five of the outermost modules that can have hooks.
  std::vector<std::string> blocks{};
};

namespace detail {

/// A model of any type, with the module that it holds.
struct AnyModel {
  std::shared_ptr<void> model;
  torch::nn::Module* root = nullptr;
};
std::unique_ptr<Library> network_library(Network<AnyModel> network);

template <class Model>
Network<AnyModel> without_type(const Network<Model>& network) {
  const auto erased = [](const auto& function) {
    return [function](AnyModel& any, const auto&... rest) {
      return function(*static_cast<Model*>(any.model.get()), rest...);
    };
  };
  Network<AnyModel> made;
  made.build = [build = network.build] {
    const auto model = std::make_shared<Model>(build());
    return AnyModel{model, model->get()};
  };
  for (const auto& [name, call] : network.calls) made.calls[name] = erased(call);
  for (const auto& [name, toggle] : network.toggles) {
    made.toggles.push_back({name, {erased(toggle.enable), toggle.options}});
    if (toggle.reference) made.toggles.back().second.reference = erased(toggle.reference);
    if (toggle.enable_with) made.toggles.back().second.enable_with = erased(toggle.enable_with);
  }
  made.is_edited = network.is_edited;
  made.threads = network.threads;
  made.blocks = network.blocks;
  return made;
}

}  // namespace detail

/// Returns the network as a subject for check() or run().
template <class Model>
std::unique_ptr<Library> library_of(const Network<Model>& network) {
  return detail::network_library(detail::without_type(network));
}

template <class Model>
CheckResult check(const Network<Model>& network, const std::vector<std::string>& options = {}) {
  return check("network", library_of(network), options);
}

}  // namespace hookproof
