// Implements the engine's side of a network by calling the classes in hookproof._network.library.
#include <pybind11/stl.h>

#include <nlohmann/json.hpp>

#include "properties/python/binding/statement_subject.h"

namespace py = pybind11;

namespace hookproof {

// NOLINTBEGIN(misc-use-internal-linkage, bugprone-macro-parentheses)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Tolerance, rtol, atol)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ToggleOption, name, choices)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ToggleInfo, name, title, can_disable, changes_output,
                                   has_reference, wraps, rebuilds, moves, offloads_parameters,
                                   offloads_buffers, needs_accelerator, trains, needs, excludes,
                                   leaves, tolerance, options, saves, loads, kinds, calls,
                                   overrides, origin, is_never_disabled, is_refused,
                                   is_process_wide, compiles, has_state, replaces_forward,
                                   stays_on_device, unlike_reference, registry, blocks,
                                   synchronises, needs_new_optimizer, coarse_rtol, adds_weights)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(CallInfo, name, has_gradient, updates_when_run,
                                   updates_when_trained, installs_hooks, draws)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NetworkInfo, toggles, calls, modules, blocks, not_compared,
                                   seconds, megabytes, can_save_pretrained, allows_threads,
                                   is_edited, restarts, takes_tree, traits, has_hidden_state, name,
                                   profile, not_run, is_trained, ranks, is_always_on_ranks,
                                   switches, has_derived_switches)
// NOLINTEND(misc-use-internal-linkage, bugprone-macro-parentheses)

namespace {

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

  [[nodiscard]] std::string refusal() const override {
    return subject_.attr("refusal").cast<std::string>();
  }

  std::shared_ptr<const Tensors> take_tensors(bool condenses) override {
    auto [results, bytes] =
        subject_.attr("take_results")(condenses).cast<std::pair<py::object, std::size_t>>();
    return std::make_shared<PythonTensors>(std::move(results), bytes);
  }

  std::shared_ptr<const Tensors> fill_in(std::shared_ptr<const Tensors> twin) override {
    py::object whole = in_program([&] {
      return subject_.attr("fill_in")(dynamic_cast<const PythonTensors&>(*twin).results);
    });
    return whole.is_none() ? nullptr : std::make_shared<PythonTensors>(std::move(whole), 0);
  }

  void compare(const Tensors& twin, Tolerance tolerance, Observations& expected,
               Observations& actual) override {
    const py::object differences = in_program([&] {
      return subject_.attr("compare")(dynamic_cast<const PythonTensors&>(twin).results,
                                      tolerance.rtol, tolerance.atol, tolerance.allows_other_types,
                                      tolerance.has_stepped);
    });
    for (const auto& [kind, about, due, seen] :
         differences.cast<std::vector<std::array<std::string, 4>>>()) {
      expected.push_back({kind, about, due});
      actual.push_back({kind, about, seen});
    }
  }
};

class PythonNetworkLibrary : public StatementsOnly, public PythonTraced, public PythonLocatable {
 public:
  explicit PythonNetworkLibrary(py::object library)
      : PythonTraced(library), PythonLocatable(library), library_(std::move(library)) {}

  [[nodiscard]] Versions versions() const override {
    return library_.attr("versions")().cast<Versions>();
  }
  [[nodiscard]] Capabilities capabilities() const override {
    return {{}, {}, networks_of(library_)};
  }
  void prepare(Family /*family*/) override {
    setting_up([&] { return library_.attr("prepare")(); });
  }
  void examine(const Words& networks, const std::string& device, double seconds) override {
    setting_up([&] { return library_.attr("examine")(networks, device, seconds); });
  }
  void start(const std::string& device) override {
    setting_up([&] { return library_.attr("start")(device); });
  }
  std::unique_ptr<StatementSubject> build_network(const std::string& name,
                                                  const std::vector<Module>& tree,
                                                  Ranks ranks) override {
    return build_python_network(library_, name, tree, ranks);
  }
  void collect() override { py::module_::import("gc").attr("collect")(); }
  pid_t fork() override { return fork_python(); }

 private:
  py::object library_;
};

}  // namespace

std::vector<NetworkInfo> networks_of(const py::object& library) {
  std::vector<NetworkInfo> networks;
  if (library.is_none()) return networks;
  using Described = std::tuple<std::string, std::vector<std::string>, py::dict>;
  const py::object all = setting_up([&] { return library.attr("describe")(); });
  for (const auto& [fields, lacked, registries] : all.cast<std::vector<Described>>()) {
    NetworkInfo& network = networks.emplace_back(nlohmann::json::parse(fields).get<NetworkInfo>());
    for (const std::string& keyword : lacked)
      network.lacked.push_back(network_line(keyword).kind());
    for (const auto& [name, adapter] : registries) {
      network.registries.push_back(
          {name.cast<std::string>(), traits_of(adapter), !network.registries.empty()});
    }
  }
  return networks;
}

std::unique_ptr<StatementSubject> build_python_network(const py::object& library,
                                                       const std::string& name,
                                                       const std::vector<Module>& tree,
                                                       Ranks ranks) {
  const auto progress = reinterpret_cast<std::uintptr_t>(ranks.progress);
  return std::make_unique<PythonNetwork>(setting_up([&] {
    return library.attr("build_network")(name, to_json(tree), ranks.count, progress,
                                         ranks.share_inputs);
  }));
}

std::unique_ptr<Library> make_python_network(py::object library) {
  return std::make_unique<PythonNetworkLibrary>(std::move(library));
}

}  // namespace hookproof
