// Implements the engine's Library and Subject by calling the classes in hookproof._library.
#include <pybind11/stl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <utility>

#include "model/program/rules.h"
#include "model/program/value.h"
#include "properties/engine/subject/inspectable.h"
#include "properties/engine/subject/statement_subject.h"
#include "properties/export/export.h"
#include "properties/python/binding/bindings.h"
#include "properties/python/binding/statement_subject.h"

namespace py = pybind11;

namespace hookproof {
namespace {

/// As `self.attr(method)(args...)`, but it makes no string, no bound method and no tuple.
template <class... Args>
py::object call_method(const py::object& self, const char* method, Args&&... args) {
  const std::array<py::object, sizeof...(args) + 1> all{
      self, py::detail::object_or_cast(std::forward<Args>(args))...};
  std::array<PyObject*, sizeof...(args) + 1> pointers{};
  std::ranges::transform(all, pointers.begin(), [](const py::object& each) { return each.ptr(); });
  PyObject* result =
      PyObject_VectorcallMethod(interned(method).ptr(), pointers.data(), all.size(), nullptr);
  if (!result) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

class PythonSubject : public Subject, public InspectableSubject {
 public:
  explicit PythonSubject(py::object subject) : subject_(std::move(subject)) {}
  PythonSubject(const PythonSubject&) = delete;
  PythonSubject& operator=(const PythonSubject&) = delete;
  /// Ignores errors. The subject is still open only after a failure, which is the one to report.
  ~PythonSubject() override {
    second_.reset();
    Py_XDECREF(PyObject_CallMethod(subject_.ptr(), "close", nullptr));
    PyErr_Clear();
  }

  void close() override { invoke("close"); }
  std::optional<ObservedChange> left_behind() override { return change_in(invoke("left_behind")); }
  std::optional<ObservedChange> wrong_gradient() override {
    return change_in(invoke("wrong_gradient"));
  }

  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    return invoke("add", module, name, Probe(probe)).cast<bool>();
  }
  void remove(ModuleId module, const std::string& name, bool recurse) override {
    on_module("remove", module, name, recurse);
  }
  CallResult call(ModuleId module, Value input) override {
    const auto [value, equal] = invoke("call", module, positional_of(input), keyword_of(input))
                                    .cast<std::pair<Value, bool>>();
    return {value, equal};
  }
  void reset(ModuleId module, bool recurse) override { on_module("reset", module, recurse); }
  void context(ModuleId module, const std::optional<std::string>& name) override {
    on_module("context", module, name);
  }
  std::vector<HookId> list(ModuleId module) override {
    std::vector<HookId> hooks;
    for (const py::handle probe : invoke("list", module)) hooks.push_back(id_of(probe));
    return hooks;
  }
  std::optional<HookId> find(ModuleId module, const std::string& name) override {
    const py::object probe = on_module("find", module, name);
    return probe.is_none() ? std::nullopt : std::optional(id_of(probe));
  }
  void in_context(ModuleId module, const std::string& name, const Body& body) override {
    invoke("in_context", module, name, py::cpp_function(body));
  }
  bool with_hook(ModuleId module, const std::string& name, const Probe& probe,
                 const Body& body) override {
    return invoke("with_hook", module, name, Probe(probe), py::cpp_function(body)).cast<bool>();
  }
  bool reload(ModuleId module) override { return invoke("reload", module).cast<bool>(); }
  std::unique_ptr<Subject> clone(const std::vector<Layer>& layers, bool saved) override {
    return std::make_unique<PythonSubject>(invoke("clone", std::vector(layers), saved));
  }
  Subject& second() override {
    if (!second_) second_ = std::make_unique<PythonSubject>(subject_.attr("second"));
    return *second_;
  }

 private:
  static std::optional<ObservedChange> change_in(const py::object& found) {
    if (found.is_none()) return std::nullopt;
    auto [module, what, expected, actual] =
        found.cast<std::tuple<ModuleId, std::string, std::string, std::string>>();
    return ObservedChange{module, std::move(what), std::move(expected), std::move(actual)};
  }

  static HookId id_of(py::handle probe) {
    if (const Probe* found = probe_in(probe)) return found->id();
    throw EnvironmentError("an adapter's list and find must give probes, not " +
                           py::repr(probe).cast<std::string>());
  }

  template <class... Args>
  py::object invoke(const char* method, Args&&... args) {
    return in_program([&] { return call_method(subject_, method, std::forward<Args>(args)...); });
  }

  /// Calls a method of the adapter that takes a module and plain values.
  template <class... Args>
  py::object on_module(const char* method, ModuleId module, Args&&... args) {
    return in_program([&] {
      const py::object target = subject_.attr(interned("modules")).cast<py::list>()[module];
      return call_method(subject_.attr(interned("adapter")), method, target,
                         std::forward<Args>(args)...);
    });
  }

  py::object subject_;
  std::unique_ptr<PythonSubject> second_;
};

/// Runs `read`, and reports an unknown name in it as a mistake in the adapter's declaration.
template <class Read>
void declaring(const Read& read) {
  try {
    read();
  } catch (const std::invalid_argument& error) {
    throw EnvironmentError(std::string("the adapter's declaration is wrong: ") + error.what());
  }
}

class PythonLibrary : public Library,
                      public StatementLibrary,
                      public PythonTraced,
                      public PythonLocatable {
 public:
  explicit PythonLibrary(py::object library)
      : PythonTraced(library),
        PythonLocatable(library),
        library_(std::move(library)),
        traits_(traits_of(library_.attr("adapter"))) {
    const py::object second = library_.attr("adapter").attr("second");
    if (!second.is_none()) second_traits_ = traits_of(second);
  }

  [[nodiscard]] Versions versions() const override {
    return library_.attr("versions").cast<Versions>();
  }
  [[nodiscard]] Traits traits() const override { return traits_; }
  [[nodiscard]] std::optional<Traits> second_traits() const override { return second_traits_; }

  void start(const std::string& device) override { call_in_setup(library_, "start", device); }
  std::unique_ptr<Subject> build(const std::vector<Layer>& layers) override {
    return std::make_unique<PythonSubject>(call_in_setup(library_, "build", std::vector(layers)));
  }
  void set_grad(bool enabled) override { library_.attr("set_grad")(enabled); }
  void collect() override { library_.attr("collect")(); }

  [[nodiscard]] Capabilities capabilities() const override {
    Capabilities declared{.words = {}, .networks = networks_of(library_.attr("networks"))};
    for (const py::handle word : library_.attr("words")())
      declared.words.insert(word.cast<std::string>());
    declaring([&] {
      for (const py::handle flag : library_.attr("statement_dialect")())
        set_dialect_flag(declared.dialect, flag.cast<std::string>());
    });
    return declared;
  }
  void prepare(Family family) override { call_in_setup(library_, "prepare", info_of(family).name); }
  std::unique_ptr<StatementSubject> build_for(Family family,
                                              const std::vector<Module>& modules) override {
    return std::make_unique<PythonStatementSubject>(
        call_in_setup(library_, "build_for", info_of(family).name, to_json(modules)));
  }
  void examine(const Words& networks, const std::string& device, double seconds) override {
    call_in_setup(library_.attr("networks"), "examine", networks, device, seconds);
  }
  std::unique_ptr<StatementSubject> build_network(const std::string& name,
                                                  const std::vector<Module>& tree,
                                                  Ranks ranks) override {
    return build_python_network(library_.attr("networks"), name, tree, ranks);
  }

  pid_t fork() override { return fork_python(); }

 private:
  py::object library_;
  Traits traits_;
  std::optional<Traits> second_traits_;
};

}  // namespace

Traits traits_of(py::handle adapter) {
  Traits traits;
  declaring([&] {
    for (const py::handle name : adapter.attr("features")) {
      traits.features.set(feature_named(py::str(name).cast<std::string>()));
    }
    if (traits.features.has(Feature::thread))
      throw std::invalid_argument("only a C++ adapter can have the feature 'thread'");
    for (const auto& [field, value] : py::dict(adapter.attr("dialect"))) {
      set_dialect_field(traits.dialect, py::str(field).cast<std::string>(),
                        py::str(value).cast<std::string>());
    }
  });
  return traits;
}

pid_t fork_python() {
  PyOS_BeforeFork();
  const pid_t child = ::fork();
  // Set this first: a library's fork handler may hang, and the child must die with its parent.
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  child == 0 ? PyOS_AfterFork_Child() : PyOS_AfterFork_Parent();
  return child;
}

std::unique_ptr<Library> make_python_library(py::object library) {
  return std::make_unique<PythonLibrary>(std::move(library));
}

}  // namespace hookproof
