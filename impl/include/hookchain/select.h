// Hooks on the modules of a model that already exists.
//
// A child of a Sequential needs no change to the model's source: selecting the child makes the
// Sequential run its hooks. Do not select it while another thread is calling the Sequential. Any
// other module can be selected only if its parent calls it through a Hooked holder.
#pragma once

#include <torch/nn/modules/container/sequential.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "hookchain/detail/slot.h"
#include "hookchain/hooked.h"

namespace hookchain {

/// Modules in the order of named_modules(), a shared module only once. It keeps them alive.
class Selection {
 public:
  struct Item {
    std::string path;
    std::shared_ptr<Registry> hooks;
  };
  using Factory = std::function<std::shared_ptr<Hook>(const std::string& path)>;

  explicit Selection(std::vector<Item> items) : items_(std::move(items)) {}

  [[nodiscard]] auto begin() const { return items_.begin(); }
  [[nodiscard]] auto end() const { return items_.end(); }
  [[nodiscard]] std::size_t size() const { return items_.size(); }

  /// These add the same hook to every module, or a hook that `make` returns for each. If an add
  /// throws, the hooks that were already added are removed.
  Handle add(std::string_view name, const std::shared_ptr<Hook>& hook) const;
  Handle add(std::string_view name, const Factory& make) const;

 private:
  std::vector<Item> items_;
};

namespace detail {

struct Filter {
  std::optional<std::string_view> pattern;
  /// Null for any type.
  const std::type_info* type;
  bool (*accepts)(const torch::nn::Module&);
  void (*intercept)(torch::nn::AnyModule&);
};
Selection select(torch::nn::Module& root, const Filter& filter);

}  // namespace detail

/// Returns the modules whose paths match a shell pattern, such as `layer?.*.bn1`. A wildcard never
/// matches a dot, and the root's path is empty. Throws std::invalid_argument, and changes nothing,
/// if no module matches, or if a match is neither held in a Hooked nor a child of a Sequential. A
/// Hooked that was made afterwards from the parent's plain member does not count.
///
/// A path does not give the type of a Sequential's child. Unless the child is one of LibTorch's own
/// layers with weights, at<T>() and ptr<T>() therefore throw for it, in a clone too. Its hooks see
/// tensors, and LibTorch's usual optionals, tuples and vectors of tensors, in their own types, but
/// anything else as a torch::nn::AnyValue. Selecting it by type lifts both limits.
Selection select(torch::nn::Module& root, std::string_view pattern);

/// Like select() above, for modules of type `Module`. With no pattern, it searches the whole tree.
template <class Module>
Selection select(torch::nn::Module& root, std::optional<std::string_view> pattern = std::nullopt) {
  using Impl = typename detail::ImplOf<Module>::type;
  const auto accepts = [](const torch::nn::Module& module) {
    return dynamic_cast<const Impl*>(&module) != nullptr;
  };
  return detail::select(root, {pattern, &typeid(Impl), accepts, detail::intercept_as<Impl>});
}

/// Makes `sequential` run the hooks of its child at `index`, and returns a holder of the child.
/// Throws, and changes nothing, if the index or the type is wrong.
template <class Module>
Hooked<Module> hook_child(torch::nn::SequentialImpl& sequential, std::size_t index) {
  using Impl = typename Hooked<Module>::Impl;
  TORCH_CHECK(index < sequential.size(), "hookchain: there is no child ", index, " among ",
              sequential.size());
  torch::nn::AnyModule& child = sequential.begin()[static_cast<std::ptrdiff_t>(index)];
  // forward is not virtual, so a holder of a base class would call the wrong one.
  const std::type_info& type = detail::held_type(child);
  TORCH_CHECK(type == typeid(Impl), "hookchain: child ", index, " is a ",
              c10::demangle(type.name()), ", not a ", c10::demangle(typeid(Impl).name()));
  detail::intercept_as<Impl>(child);
  return std::static_pointer_cast<Impl>(child.ptr());
}

}  // namespace hookchain
