#include "properties/python/binding/bindings.h"

#include <pybind11/stl.h>

#include "fuzz/campaign/verbs.h"
#include "model/program/printable.h"

namespace py = pybind11;

namespace hookproof {
namespace {

py::object error_type(const char* name) {
  return py::module_::import("hookproof._errors").attr(name);
}

// Copying a py::object throws only if the GIL is not held, and here it always is.
// NOLINTBEGIN(bugprone-exception-escape)
/// Converts a hookproof._catalogue.Entry.
CatalogueEntry entry_of(const py::object& entry) {
  CatalogueEntry made{.name = entry.attr("name").cast<std::string>(),
                      .summary = entry.attr("describe")().cast<std::string>(),
                      .load =
                          [entry] {
                            return setting_up([&] {
                              const py::object library = entry.attr("load")();
                              return py::hasattr(library, "adapter") ? make_python_library(library)
                                                                     : make_python_network(library);
                            });
                          },
                      .known = entry.attr("known_folders")().cast<std::vector<std::string>>()};
  made.export_templates = entry.attr("export_templates")().cast<std::vector<std::string>>();
  made.emit_statements = [entry](const std::string& program) {
    return setting_up([&] { return entry.attr("emit_statements")(program); })
        .cast<std::pair<std::string, std::map<std::string, std::string>>>();
  };
  return made;
}
// NOLINTEND(bugprone-exception-escape)

int host(const std::vector<std::string>& arguments, const std::vector<py::object>& entries,
         const py::function& resolve) {
  Catalogue catalogue;
  for (const py::object& entry : entries) catalogue.subjects.push_back(entry_of(entry));
  catalogue.resolve = [&](const std::string& name) {
    const py::object entry = setting_up([&] { return resolve(py::bytes(name)); });
    return entry.is_none() ? std::nullopt : std::optional(entry_of(entry));
  };
  register_campaigns(catalogue);
  return run_command(arguments, catalogue);
}

}  // namespace

void rethrow_declared(const py::error_already_set& error) {
  const auto message = [&] { return py::str(error.value()).cast<std::string>(); };
  if (error.matches(error_type("PlannedError"))) throw PlannedError();
  if (error.matches(error_type("Unavailable"))) throw EnvironmentError(message());
  if (error.matches(error_type("BadUsage"))) throw UsageError("hookproof: " + message());
}

std::string describe_error(const py::error_already_set& error, bool whole) {
  const py::object trace = error.trace() ? error.trace() : py::none();
  return printable(error_type("describe")(error.value(), trace, whole).cast<std::string>());
}

PYBIND11_MODULE(_engine, module) {
  py::register_local_exception_translator([](std::exception_ptr thrown) {  // NOLINT: its signature.
    try {
      if (thrown) std::rethrow_exception(thrown);
    } catch (const PlannedError& error) {
      PyErr_SetString(error_type("PlannedError").ptr(), error.what());
    }
  });
  bind_probe(module);
  module.def("host", host);
}

}  // namespace hookproof
