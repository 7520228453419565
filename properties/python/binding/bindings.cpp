#include "properties/python/binding/bindings.h"

#include <pybind11/stl.h>

#include <unordered_map>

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
  using Texts = std::vector<std::string>;
  const auto load = [entry] {
    return setting_up([&] {
      const py::object library = entry.attr("load")();
      return py::hasattr(library, "adapter") ? make_python_library(library)
                                             : make_python_network(library);
    });
  };
  CatalogueEntry made{.name = entry.attr("name").cast<std::string>(),
                      .summary = entry.attr("describe")().cast<std::string>(),
                      .load = load,
                      .known = entry.attr("known_folders")().cast<Texts>(),
                      .upstream = entry.attr("upstream_folders")().cast<Texts>(),
                      .export_templates = entry.attr("export_templates")().cast<Texts>()};
  made.write_test = [entry](const std::string& program) {
    return call_in_setup(entry, "write_test", program).cast<std::string>();
  };
  made.try_test = [entry](const std::string& test) {
    return call_in_setup(entry, "try_test", py::bytes(test)).cast<std::string>();
  };
  made.derivation = [entry] {
    const auto [name, entered] = entry.attr("derivation")().cast<std::pair<std::string, double>>();
    return Derivation{name, entered};
  };
  if (entry.attr("is_sweep").cast<bool>())
    made.members = [entry] { return call_in_setup(entry, "members").cast<Texts>(); };
  made.member = [entry](const std::string& name, bool is_brief, bool trains) {
    return entry_of(call_in_setup(entry, "member", py::bytes(name), is_brief, trains));
  };
  made.fingerprint = [entry] { return call_in_setup(entry, "fingerprint").cast<std::string>(); };
  made.digest_of_libraries = [] {
    return call_in_setup(py::module_::import("hookproof._changes"), "digest_of_libraries")
        .cast<std::string>();
  };
  made.changed_architectures = [entry] {
    return call_in_setup(entry, "changed_architectures").cast<Texts>();
  };
  const py::module_ earlier = py::module_::import("hookproof._earlier");
  made.fresh_command = [=] { return call_in_setup(earlier, "fresh_command", entry).cast<Texts>(); };
  made.use_earlier = [=](const std::string& folder, const std::string& revision) {
    call_in_setup(earlier, "use", entry, py::bytes(folder), py::bytes(revision));
  };
  made.earlier_folders = [=] { return call_in_setup(earlier, "folders_in_use").cast<Texts>(); };
  made.compare_with = [=](const Texts& folders) {
    py::list given;
    for (const std::string& folder : folders) given.append(py::bytes(folder));
    call_in_setup(py::module_::import("hookproof._changes"), "watch", given);
  };
  made.changed_files_not_run = [] {
    return call_in_setup(py::module_::import("hookproof._changes"), "not_run").cast<Texts>();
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

py::handle interned(const char* literal) {
  static std::unordered_map<const char*, PyObject*> made;
  PyObject*& text = made[literal];
  if (!text) text = PyUnicode_InternFromString(literal);
  return text;
}

std::vector<std::uint32_t> PythonTraced::take_trace() {
  return tracer_.attr("take")().cast<std::vector<std::uint32_t>>();
}

Coverage PythonTraced::coverage() const {
  using Parts = std::tuple<std::string, std::size_t, std::size_t, std::vector<std::string>>;
  auto [files, statements, ran, never_ran] = call_in_setup(tracer_, "coverage").cast<Parts>();
  return {files, statements, ran, never_ran};
}

void PythonLocatable::start_recording(Recording what) {
  recorder_ = what == Recording::modules ? py::object(locator_.attr("follower")) : locator_;
  recorder_.attr("start")();
}

Ranking PythonLocatable::rank(const std::vector<ExecutedLines>& runs, const std::string& modules,
                              const std::string& message,
                              const std::vector<std::string>& earlier_folders) const {
  py::list given;
  for (const auto& [lines, fails, weight] : runs)
    given.append(py::make_tuple(lines, fails, weight));
  py::list folders;
  for (const std::string& folder : earlier_folders) folders.append(py::bytes(folder));
  using Places = std::vector<std::tuple<std::string, std::string, std::size_t>>;
  const auto [places, difference] =
      call_in_setup(locator_, "rank", given, modules, py::bytes(message), folders)
          .cast<std::pair<Places, std::string>>();
  Ranking ranking{.first_difference = difference};
  for (const auto& [function, file, line] : places)
    ranking.suspects.push_back({function, file, line});
  return ranking;
}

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

std::string origin_of(const py::error_already_set& error) {
  const py::object trace = error.trace() ? error.trace() : py::none();
  return error_type("origin_of")(error.value(), trace).cast<std::string>();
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
  // This is three times as fast as any hash in Python's own library.
  module.def("hash_of_bytes", [](std::uintptr_t address, std::size_t count) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): Python has only the address of a tensor's values.
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(address), count});
  });
}

}  // namespace hookproof
