// hookproof._engine: lets Python host the engine. It links no LibTorch, so it works beside any
// torch.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <tuple>
#include <utility>

#include "properties/command/command.h"

namespace py = pybind11;

namespace hookproof {
namespace {

/// (context name, uses), or None.
using PyState = std::optional<std::pair<std::string_view, std::uint32_t>>;

StateSeen seen(const PyState& state) {
  return state ? StateSeen{digest(state->first), state->second} : StateSeen{};
}

class PythonSubject : public Subject {
 public:
  explicit PythonSubject(py::object subject) : subject_(std::move(subject)) {}

  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    return invoke("add", module, name, Probe(probe)).cast<bool>();
  }
  void remove(ModuleId module, const std::string& name, bool recurse) override {
    invoke("remove", module, name, recurse);
  }
  void reset(ModuleId module, bool recurse) override { invoke("reset", module, recurse); }
  void context(ModuleId module, const std::optional<std::string>& name) override {
    invoke("context", module, name);
  }
  CallResult call(ModuleId module, Value input) override {
    const auto [value, equal] = invoke("call", module, input).cast<std::pair<Value, bool>>();
    return {value, equal};
  }
  std::vector<std::string> names(ModuleId module) override {
    return invoke("names", module).cast<std::vector<std::string>>();
  }
  std::optional<HookId> find(ModuleId module, const std::string& name) override {
    return invoke("find", module, name).cast<std::optional<HookId>>();
  }

 private:
  template <class... Args>
  py::object invoke(const char* method, Args&&... args) {
    return subject_.attr(method)(std::forward<Args>(args)...);
  }

  py::object subject_;
};

/// Shows hookproof.errors.Unavailable as its message alone, and anything else with its traceback.
template <class Work>
auto setting_up(Work work) {
  try {
    return work();
  } catch (const py::error_already_set& error) {
    const bool declared =
        error.matches(py::module_::import("hookproof.errors").attr("Unavailable"));
    throw EnvironmentError(declared ? py::str(error.value()).cast<std::string>() : error.what());
  }
}

class PythonLibrary : public Library {
 public:
  explicit PythonLibrary(py::object library)
      : library_(std::move(library)), dialect_(library_.attr("dialect").cast<Dialect>()) {}

  [[nodiscard]] Versions versions() const override {
    return library_.attr("versions").cast<Versions>();
  }
  [[nodiscard]] Dialect dialect() const override { return dialect_; }
  void start() override {
    setting_up([&] { return library_.attr("start")(); });
  }

  std::unique_ptr<Subject> build(const std::vector<Module>& modules,
                                 const std::shared_ptr<Recorder>& recorder) override {
    std::vector<std::pair<std::string_view, std::optional<ModuleId>>> declared;
    declared.reserve(modules.size());
    for (const Module& module : modules) {
      declared.emplace_back(module_kind_names[static_cast<std::size_t>(module.kind)],
                            module.parent);
    }
    return std::make_unique<PythonSubject>(library_.attr("build")(declared, recorder));
  }

  pid_t fork() override {
    PyOS_BeforeFork();
    const pid_t child = ::fork();
    child == 0 ? PyOS_AfterFork_Child() : PyOS_AfterFork_Parent();
    return child;
  }

 private:
  py::object library_;
  Dialect dialect_;
};

using PyEntry = std::tuple<std::string, std::string, py::function>;

int host(const std::vector<std::string>& arguments, const std::vector<PyEntry>& subjects) {
  Catalogue catalogue;
  for (const auto& [name, summary, load] : subjects) {
    catalogue.subjects.push_back(
        {name, summary, [loader = load](const std::string& device) {
           return setting_up([&] { return std::make_unique<PythonLibrary>(loader(device)); });
         }});
  }
  return run_command(arguments, catalogue);
}

}  // namespace

PYBIND11_MODULE(_engine, module) {
  py::enum_<ResetContext>(module, "ResetContext")
      .value("clears", ResetContext::clears)
      .value("keeps", ResetContext::keeps);
  py::enum_<Teardown>(module, "Teardown")
      .value("detaches", Teardown::detaches)
      .value("silent", Teardown::silent);
  py::class_<Dialect>(module, "Dialect")
      .def(py::init<ResetContext, Teardown>(), py::arg("reset_context"), py::arg("teardown"));

  py::class_<Recorder, std::shared_ptr<Recorder>>(module, "Recorder")
      .def("forward", &Recorder::forward);

  const auto callback = [](Value (Probe::*method)(ModuleId, Value, StateSeen) const) {
    return [method](const Probe& probe, ModuleId id, Value value, const PyState& state) {
      return (probe.*method)(id, value, seen(state));
    };
  };
  py::class_<Probe>(module, "Probe")
      .def_property_readonly("id", &Probe::id)
      .def_property_readonly("has_pre", [](const Probe& p) { return p.shape().pre; })
      .def_property_readonly("has_post", [](const Probe& p) { return p.shape().post; })
      .def_property_readonly("has_state", [](const Probe& p) { return p.shape().state; })
      .def_property_readonly("has_around",
                             [](const Probe& p) { return p.shape().around != Around::none; })
      .def_property_readonly("inward_calls",
                             [](const Probe& p) { return p.shape().inward_calls(); })
      .def("attach", &Probe::attach)
      .def("detach", &Probe::detach)
      .def("reset", &Probe::reset)
      .def("pre", callback(&Probe::pre))
      .def("around", callback(&Probe::around))
      .def("post", callback(&Probe::post))
      .def("resume", &Probe::resume);

  module.def("host", host);
}

}  // namespace hookproof
