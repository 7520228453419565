// Implements the engine's side of a network by calling the classes in hookproof._networks.library.
#include <pybind11/stl.h>

#include "properties/python/binding/statement_subject.h"

namespace py = pybind11;

namespace hookproof {
namespace {

/// Fills a field from the item of a dict, and leaves the field as it is if there is no such item.
struct Fields {
  py::dict given;

  template <class T>
  void operator()(const char* name, T& field) const {
    if (given.contains(name)) field = given[name].cast<T>();
  }
  void operator()(const char* name, Words& field) const {
    std::vector<std::string> words;
    (*this)(name, words);
    field.insert(words.begin(), words.end());
  }
};

ToggleInfo toggle_in(const Fields& read) {
  ToggleInfo toggle;
  read("name", toggle.name);
  read("title", toggle.title);
  read("can_disable", toggle.can_disable);
  read("changes_output", toggle.changes_output);
  read("has_reference", toggle.has_reference);
  read("wraps", toggle.wraps);
  read("moves", toggle.moves);
  read("offloads_parameters", toggle.offloads_parameters);
  read("offloads_buffers", toggle.offloads_buffers);
  read("trains", toggle.trains);
  read("needs", toggle.needs);
  read("excludes", toggle.excludes);
  read("leaves", toggle.leaves);
  read("rtol", toggle.tolerance.rtol);
  read("atol", toggle.tolerance.atol);
  read("saves", toggle.saves);
  read("loads", toggle.loads);
  read("kinds", toggle.kinds);
  read("calls", toggle.calls);
  read("is_refused", toggle.is_refused);
  read("is_process_wide", toggle.is_process_wide);
  read("compiles", toggle.compiles);
  read("has_state", toggle.has_state);
  read("replaces_forward", toggle.replaces_forward);
  read("stays_on_device", toggle.stays_on_device);
  read("unlike_reference", toggle.unlike_reference);
  read("registry", toggle.registry);
  read("blocks", toggle.blocks);
  for (const auto& [name, choices] : py::dict(read.given["options"]))
    toggle.options.push_back({name.cast<std::string>(), choices.cast<std::vector<std::string>>()});
  return toggle;
}

NetworkInfo network_in(const Fields& read) {
  NetworkInfo network;
  for (const auto& toggle : read.given["toggles"].cast<std::vector<py::dict>>())
    network.toggles.push_back(toggle_in({toggle}));
  for (const auto& given : read.given["calls"].cast<std::vector<py::dict>>()) {
    const Fields of_call{given};
    CallInfo& call = network.calls.emplace_back();
    of_call("name", call.name);
    of_call("has_gradient", call.has_gradient);
    of_call("updates_when_run", call.updates_when_run);
    of_call("updates_when_trained", call.updates_when_trained);
    of_call("installs_hooks", call.installs_hooks);
  }
  for (const auto& [name, adapter] : py::dict(read.given["registries"])) {
    network.registries.push_back(
        {name.cast<std::string>(), traits_of(adapter), !network.registries.empty()});
  }
  read("modules", network.modules);
  read("blocks", network.blocks);
  read("not_compared", network.not_compared);
  read("seconds", network.seconds);
  read("megabytes", network.megabytes);
  read("can_save", network.can_save);
  read("can_save_pretrained", network.can_save_pretrained);
  read("allows_threads", network.allows_threads);
  read("name", network.name);
  read("profile", network.profile);
  read("turns", network.turns);
  read("draws_restarts", network.draws_restarts);
  return network;
}

struct PythonTensors : Tensors {
  PythonTensors(py::object given, std::size_t given_bytes)
      : results(std::move(given)), size(given_bytes) {}
  [[nodiscard]] std::size_t bytes() const override { return size; }

  py::object results;
  std::size_t size;
};

class PythonNetwork : public PythonStatementSubject {
 public:
  using PythonStatementSubject::PythonStatementSubject;

  std::shared_ptr<const Tensors> take_tensors() override {
    auto [results, bytes] =
        subject_.attr("take_results")().cast<std::pair<py::object, std::size_t>>();
    return std::make_shared<PythonTensors>(std::move(results), bytes);
  }

  void compare(const Tensors& twin, Tolerance tolerance, Observations& expected,
               Observations& actual) override {
    const py::object differences = in_program([&] {
      return subject_.attr("compare")(dynamic_cast<const PythonTensors&>(twin).results,
                                      tolerance.rtol, tolerance.atol);
    });
    for (const auto& [kind, about, due, seen] :
         differences.cast<std::vector<std::array<std::string, 4>>>()) {
      expected.push_back({kind, about, due});
      actual.push_back({kind, about, seen});
    }
  }
};

class PythonNetworkLibrary : public StatementsOnly, public PythonLocatable {
 public:
  explicit PythonNetworkLibrary(py::object library)
      : PythonLocatable(library), library_(std::move(library)) {}

  [[nodiscard]] Versions versions() const override {
    return library_.attr("versions")().cast<Versions>();
  }
  [[nodiscard]] Capabilities capabilities() const override {
    return {{}, {}, networks_of(library_)};
  }
  void prepare(Family family) override {
    setting_up([&] { return library_.attr("prepare")(info_of(family).name); });
  }
  void examine(const std::string& device, double seconds) override {
    setting_up([&] { return library_.attr("examine")(device, seconds); });
  }
  void start(const std::string& device) override {
    setting_up([&] { return library_.attr("start")(device); });
  }
  std::unique_ptr<StatementSubject> build_network(const std::string& name) override {
    return build_python_network(library_, name);
  }
  void collect() override { py::module_::import("gc").attr("collect")(); }
  pid_t fork() override { return fork_python(); }

 private:
  py::object library_;
};

}  // namespace

std::vector<NetworkInfo> networks_of(const py::object& library) {
  std::vector<NetworkInfo> networks;
  setting_up([&] {
    for (const py::handle network : library.attr("describe_networks")())
      networks.push_back(network_in({network.cast<py::dict>()}));
  });
  return networks;
}

std::unique_ptr<StatementSubject> build_python_network(const py::object& library,
                                                       const std::string& name) {
  return std::make_unique<PythonNetwork>(
      setting_up([&] { return library.attr("build_network")(name); }));
}

std::unique_ptr<Library> make_python_network(py::object library) {
  return std::make_unique<PythonNetworkLibrary>(std::move(library));
}

}  // namespace hookproof
