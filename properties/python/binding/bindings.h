// hookproof._engine: lets Python host the engine. It links no LibTorch, so it works beside any
// torch.
#pragma once

#include <pybind11/pybind11.h>

#include <memory>

#include "hookproof/adapter.h"
#include "properties/engine/subject/attempt.h"
#include "properties/engine/subject/inspectable.h"
#include "properties/engine/subject/locatable.h"

namespace hookproof {

/// Returns a Python string that is never freed. `literal` must be a string literal.
pybind11::handle interned(const char* literal);

/// Binds Layer and Probe, with methods that take Python's modules, arguments and keywords.
void bind_probe(pybind11::module_& module);
/// Returns null if the object is no Probe.
const Probe* probe_in(pybind11::handle object);

/// `library` is a hookproof._library.Library.
std::unique_ptr<Library> make_python_library(pybind11::object library);

/// `library` is a hookproof._network.library.Networks.
std::unique_ptr<Library> make_python_network(pybind11::object library);

/// Calls a hookproof._suspects.Locator, which is the library's attribute `locator`.
class PythonLocatable : public Locatable {
 public:
  explicit PythonLocatable(const pybind11::object& library) : locator_(library.attr("locator")) {}

  void start_recording(Recording what) override;
  std::string stop_recording() override { return recorder_.attr("stop")().cast<std::string>(); }
  [[nodiscard]] Ranking rank(const std::vector<ExecutedLines>& runs, const std::string& modules,
                             const std::string& message,
                             const std::vector<std::string>& earlier_folders) const override;

 private:
  pybind11::object locator_;
  pybind11::object recorder_;
};

/// Calls a hookproof._tracer.Tracer, which is the library's attribute `tracer`.
class PythonTraced : public Traced {
 public:
  explicit PythonTraced(const pybind11::object& library) : tracer_(library.attr("tracer")) {}

  [[nodiscard]] bool can_trace() const override { return tracer_.attr("available").cast<bool>(); }
  std::vector<std::uint32_t> take_trace() override;
  [[nodiscard]] Coverage coverage() const override;

 private:
  pybind11::object tracer_;
};

/// Reads the declaration of an Adapter class.
Traits traits_of(pybind11::handle adapter);
pid_t fork_python();

/// Throws the C++ counterpart of an exception from hookproof._errors. Returns for any other error.
void rethrow_declared(const pybind11::error_already_set& error);

/// Returns a Python error's text and traceback. Unless `whole`, it omits hookproof's own frames.
std::string describe_error(const pybind11::error_already_set& error, bool whole);

/// Returns its type, and the function that raised it.
std::string origin_of(const pybind11::error_already_set& error);

/// Runs Python code outside a program. An undeclared exception becomes an EnvironmentError.
template <class Work>
auto setting_up(const Work& work) {
  try {
    return work();
  } catch (const pybind11::error_already_set& error) {
    rethrow_declared(error);
    throw EnvironmentError(describe_error(error, true));
  }
}

/// Calls a method under setting_up().
template <class... Args>
pybind11::object call_in_setup(pybind11::handle self, const char* method, Args&&... args) {
  return setting_up([&] { return self.attr(method)(std::forward<Args>(args)...); });
}

/// Runs Python code as part of a program. An undeclared exception becomes a finding.
template <class Work>
auto in_program(const Work& work) {
  try {
    return work();
  } catch (const pybind11::error_already_set& error) {
    rethrow_declared(error);
    throw Raised(describe_error(error, false), origin_of(error));
  }
}

}  // namespace hookproof
