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
/// Calls `visit` with the value, or returns false if it has none of these types.
template <class Get, class Visit>
bool visit_tensor_type(const Get& get, const Visit& visit) {
  const auto offer = [&]<class... Types>(std::tuple<Types...>*) {
    const auto take = [&](auto* value) {
      if (value) visit(*value);
      return value != nullptr;
    };
    return (take(get(static_cast<Types*>(nullptr))) || ...);
  };
  using at::Tensor;
  using Types = std::tuple<Tensor, std::optional<Tensor>, TensorPair, std::optional<TensorPair>,
                           std::tuple<Tensor, TensorPair>, std::vector<Tensor>>;
  return offer(static_cast<Types*>(nullptr));
}

template <class T>
void add_tensors(T& value, std::vector<at::Tensor*>& found) {
  if constexpr (std::is_same_v<T, at::Tensor>) {
    if (value.defined()) found.push_back(&value);
  } else if constexpr (std::is_same_v<T, std::vector<at::Tensor>>) {
    for (at::Tensor& tensor : value) add_tensors(tensor, found);
  } else if constexpr (requires { value.has_value(); }) {
    if (value) add_tensors(*value, found);
  } else {
    std::apply([&](auto&... parts) { (add_tensors(parts, found), ...); }, value);
  }
}

/// This and output_tensors() leave out undefined tensors.
inline std::vector<at::Tensor*> argument_tensors(Call& call) {
  std::vector<at::Tensor*> found;
  for (std::size_t i = 0; i < call.arity(); ++i) {
    visit_tensor_type([&]<class T>(T*) { return call.try_arg<T>(i); },
                      [&](auto& value) { add_tensors(value, found); });
  }
  return found;
}

inline std::vector<at::Tensor*> output_tensors(Call& call) {
  std::vector<at::Tensor*> found;
  visit_tensor_type([&]<class T>(T*) { return call.try_output<T>(); },
                    [&](auto& value) { add_tensors(value, found); });
  return found;
}

}  // namespace hookchain::detail
