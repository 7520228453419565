#pragma once

#include <ATen/core/List.h>
#include <ATen/core/ivalue.h>

namespace hookproof::device {

/// Replaces each defined tensor in an argument or result with `change(tensor)`.
template <class Change>
void change_tensors(c10::IValue& value, const Change& change) {
  if (value.isTensor() && value.toTensor().defined()) value = change(value.toTensor());
  if (!value.isList()) return;
  c10::impl::GenericList list = value.toList().copy();
  for (std::size_t i = 0; i < list.size(); ++i) {
    c10::IValue item = list.get(i);
    change_tensors(item, change);
    list.set(i, std::move(item));
  }
  value = list;
}

}  // namespace hookproof::device
