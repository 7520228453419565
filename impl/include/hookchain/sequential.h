// Hooks on the children of a Sequential that already exists.
#pragma once

#include <torch/nn/modules/container/sequential.h>

#include <memory>
#include <type_traits>
#include <utility>

#include "hookchain/hooked.h"

namespace hookchain {

namespace detail {

/// Stands in a Sequential's list of things to call. The child stays registered under its own name.
template <class Impl, class Input>
class Slot : public torch::nn::Module {
 public:
  explicit Slot(Hooked<Impl> child) : child_(std::move(child)) {}

  auto forward(const Input& input) { return child_.forward(input); }
  [[nodiscard]] const Hooked<Impl>& child() const { return child_; }

  [[nodiscard]] std::shared_ptr<Module> clone(
      const std::optional<torch::Device>& /*device*/) const override {
    TORCH_CHECK(false, "hookchain: clone a Sequential before calling hook_child on it");
  }

 private:
  Hooked<Impl> child_;
};

}  // namespace detail

/// Makes `sequential` call its child at `index` through hooks, and gives the child's handle. The
/// child must be a `Module` and take one `Input`. Asking again gives the same child. Throws, and
/// changes nothing, if the index or the type is wrong.
///
/// Names, children(), to(), eval(), save and load are unaffected. The Sequential's at(), ptr() and
/// iterators give a stand-in for this child from now on, and its clone() throws.
template <class Module, class Input = torch::Tensor>
Hooked<Module> hook_child(torch::nn::SequentialImpl& sequential, std::size_t index) {
  using Impl = typename Hooked<Module>::Impl;
  using Slot = detail::Slot<Impl, Input>;
  const std::shared_ptr<torch::nn::Module> present = sequential.ptr(index);
  if (const auto slot = std::dynamic_pointer_cast<Slot>(present)) return slot->child().ptr();
  // A subclass would lose its own forward, which is not virtual.
  const torch::nn::Module& module = *present;
  TORCH_CHECK(typeid(module) == typeid(Impl), "hookchain: child ", index, " is a ",
              c10::demangle(typeid(module).name()), ", not a ", c10::demangle(typeid(Impl).name()));
  const auto child = std::static_pointer_cast<Impl>(present);
  sequential.begin()[static_cast<std::ptrdiff_t>(index)] =
      torch::nn::AnyModule(std::make_shared<Slot>(child));
  return child;
}

}  // namespace hookchain
