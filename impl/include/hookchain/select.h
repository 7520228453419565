// Hooks on the modules of a model that already exists.
//
// A child of a Sequential needs no change to the model's source: selecting it makes the Sequential
// call it through its hooks. That must not overlap a call of the Sequential in another thread. Any
// other module can be selected only while a Hooked holder of it lives.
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

/// Modules in the order of named_modules(), a shared one once.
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

  /// Adds one hook to them all, or one made for each. If an add throws, the earlier ones are
  /// undone.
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

/// The modules whose paths match a shell pattern, in which no wildcard crosses a dot:
/// `layer?.*.bn1`. The root's path is empty. Throws std::invalid_argument, and changes nothing, if
/// none matches or if nothing would call one of them through its hooks.
///
/// A Sequential's at<T>() and ptr<T>() throw for a child that has only been selected this way. Its
/// hooks see tensors, and LibTorch's usual optionals, tuples and vectors of them, as they are, and
/// anything else as a torch::nn::AnyValue. Selecting by type has neither limit.
Selection select(torch::nn::Module& root, std::string_view pattern);

/// The same for the modules that are a `Module`, at any depth or with a matching path.
template <class Module>
Selection select(torch::nn::Module& root, std::optional<std::string_view> pattern = std::nullopt) {
  using Impl = typename detail::ImplOf<Module>::type;
  const auto accepts = [](const torch::nn::Module& module) {
    return dynamic_cast<const Impl*>(&module) != nullptr;
  };
  return detail::select(root, {pattern, &typeid(Impl), accepts, detail::intercept_as<Impl>});
}

/// Makes `sequential` call its child at `index` through hooks, and gives a holder of the child.
/// Throws, and changes nothing, if the index or the type is wrong.
template <class Module>
Hooked<Module> hook_child(torch::nn::SequentialImpl& sequential, std::size_t index) {
  using Impl = typename Hooked<Module>::Impl;
  TORCH_CHECK(index < sequential.size(), "hookchain: there is no child ", index, " among ",
              sequential.size());
  torch::nn::AnyModule& child = sequential.begin()[static_cast<std::ptrdiff_t>(index)];
  // Through a holder of its base, a subclass would lose its own forward, which is not virtual.
  const std::type_info& type = detail::held_type(child);
  TORCH_CHECK(type == typeid(Impl), "hookchain: child ", index, " is a ",
              c10::demangle(type.name()), ", not a ", c10::demangle(typeid(Impl).name()));
  detail::intercept_as<Impl>(child);
  return std::static_pointer_cast<Impl>(child.ptr());
}

}  // namespace hookchain
