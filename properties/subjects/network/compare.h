// Compares a line's results with the twin's, by the rules of Python's _network/compare.py.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>

#include "properties/engine/subject/statement_subject.h"

namespace hookproof {

/// One line's tensors and texts, by the kind of observation and then by name. The tensors are on
/// the CPU, and a missing gradient is an undefined tensor.
struct Results : Tensors {
  template <class T>
  using ByKind = std::map<std::string, std::map<std::string, T>>;
  [[nodiscard]] std::size_t bytes() const override;

  ByKind<at::Tensor> tensors;
  ByKind<std::string> texts;
  /// The parameters that required a gradient in a `train` line.
  Words trainable;
};

/// Returns a copy on the CPU, for Results.
at::Tensor kept(const at::Tensor& tensor);

/// Adds the first difference of each kind to both lists.
void find_differences(const Results& twin, const Results& own, Tolerance tolerance,
                      Observations& expected, Observations& actual);

}  // namespace hookproof
