// The tensors in a call's arguments and output, for the types that LibTorch's own modules use.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>
#include <vector>

#include "hookchain/call.h"

namespace hookchain::detail {

using TensorPair = std::tuple<at::Tensor, at::Tensor>;

/// `get` is called with a null T* for each type T. It returns the value if that is a T, or null.
template <class Get>
void find_tensors(const Get& get, std::vector<at::Tensor*>& found) {
  using at::Tensor;
  const auto take = [&](Tensor& tensor) {
    if (tensor.defined()) found.push_back(&tensor);
  };
  const auto take_both = [&](TensorPair& two) {
    take(std::get<0>(two));
    take(std::get<1>(two));
  };
  if (auto* one = get(static_cast<Tensor*>(nullptr))) return take(*one);
  if (auto* maybe = get(static_cast<std::optional<Tensor>*>(nullptr)); maybe && *maybe) {
    take(**maybe);
  }
  if (auto* two = get(static_cast<TensorPair*>(nullptr))) take_both(*two);
  if (auto* maybe = get(static_cast<std::optional<TensorPair>*>(nullptr)); maybe && *maybe) {
    take_both(**maybe);
  }
  if (auto* three = get(static_cast<std::tuple<Tensor, TensorPair>*>(nullptr))) {
    take(std::get<0>(*three));
    take_both(std::get<1>(*three));
  }
  if (auto* many = get(static_cast<std::vector<Tensor>*>(nullptr))) {
    for (Tensor& tensor : *many) take(tensor);
  }
}

/// This and output_tensors() leave out undefined tensors.
inline std::vector<at::Tensor*> argument_tensors(Call& call) {
  std::vector<at::Tensor*> found;
  for (std::size_t i = 0; i < call.arity(); ++i) {
    find_tensors([&]<class T>(T*) { return call.try_arg<T>(i); }, found);
  }
  return found;
}

inline std::vector<at::Tensor*> output_tensors(Call& call) {
  std::vector<at::Tensor*> found;
  find_tensors([&]<class T>(T*) { return call.try_output<T>(); }, found);
  return found;
}

}  // namespace hookchain::detail
