// hookproof._engine: lets Python host the engine. It links no LibTorch, so it works beside any
// torch.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>

#include "hookproof/adapter.h"

namespace hookproof {

/// Layer and Probe, in terms of Python's modules, arguments and keywords.
void bind_probe(pybind11::module_& module);

/// `library` is a hookproof._library.Library.
std::unique_ptr<Library> make_python_library(pybind11::object library);

/// Throws the C++ counterpart of an exception of hookproof._errors, and returns for any other.
void rethrow_declared(const pybind11::error_already_set& error);

/// A Python error's text and traceback. Unless it is to be `whole`, that ends at the harness.
std::string describe_error(const pybind11::error_already_set& error, bool whole);

/// For work outside a program, where any exception means that the environment is broken.
template <class Work>
auto setting_up(const Work& work) {
  try {
    return work();
  } catch (const pybind11::error_already_set& error) {
    rethrow_declared(error);
    throw EnvironmentError(describe_error(error, true));
  }
}

/// For a program's own work, where any other exception is a finding.
template <class Work>
auto in_program(const Work& work) {
  try {
    return work();
  } catch (const pybind11::error_already_set& error) {
    rethrow_declared(error);
    throw std::runtime_error(describe_error(error, false));
  }
}

}  // namespace hookproof
