#include "properties/python/binding/bindings.h"

#include <pybind11/stl.h>

#include "properties/command/command.h"
#include "properties/command/options.h"
#include "model/program/printable.h"
#include "properties/report/spell.h"

namespace py = pybind11;

namespace hookproof {
namespace {

py::object error_type(const char* name) {
  return py::module_::import("hookproof._errors").attr(name);
}

// pybind11 checks for the GIL on each copy of an object, which here is always held.
// NOLINTBEGIN(bugprone-exception-escape)
/// From a hookproof._catalogue.Entry.
CatalogueEntry entry_of(const py::object& entry) {
  CatalogueEntry made{
      .name = entry.attr("name").cast<std::string>(),
      .summary = entry.attr("describe")().cast<std::string>(),
      .load =
          [entry] { return setting_up([&] { return make_python_library(entry.attr("load")()); }); },
      .known = entry.attr("known_folders")().cast<std::vector<std::string>>()};
  const bool is_shipped = py::bool_(entry.attr("registries"));
  if (is_shipped && entry.attr("framework").cast<std::string>() == "torch") {
    made.spell = [entry](const Reproducer& reproducer) {
      return entry.attr("spell")(to_json(reproducer)).cast<std::string>();
    };
  }
  if (is_shipped) {
    made.spell_lines = [entry](const LineReproducer& reproducer) {
      return entry.attr("spell_lines")(to_json(reproducer)).cast<std::string>();
    };
  }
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
