#pragma once

#include <pybind11/stl.h>

#include "properties/engine/subject/statement_subject.h"
#include "properties/export/export.h"
#include "properties/python/binding/bindings.h"

namespace hookproof {

/// Wraps a Python object that has the methods of hookproof._statements.lines.Performer.
class PythonStatementSubject : public StatementSubject {
 public:
  explicit PythonStatementSubject(pybind11::object subject) : subject_(std::move(subject)) {}

  bool perform(const Statement& statement, ModuleId module, Observations& observations) override {
    return invoke(observations, "perform", to_json(statement, module)).cast<bool>();
  }
  void close(Observations& observations) override { invoke(observations, "close"); }

 protected:
  pybind11::object subject_;

 private:
  template <class... Args>
  pybind11::object invoke(Observations& observations, const char* method, const Args&... args) {
    const auto take_observations = [&] {
      using Triples = std::vector<std::array<std::string, 3>>;
      for (auto& [kind, about, value] : subject_.attr("take_observations")().cast<Triples>()) {
        observations.push_back({kind, about, value});
      }
    };
    pybind11::object result;
    try {
      result = in_program([&] { return subject_.attr(method)(args...); });
    } catch (...) {
      take_observations();
      throw;
    }
    take_observations();
    return result;
  }
};

/// These two take a hookproof._network.library.Networks. The first also takes None.
std::vector<NetworkInfo> networks_of(const pybind11::object& library);
std::unique_ptr<StatementSubject> build_python_network(const pybind11::object& library,
                                                       const std::string& name,
                                                       const std::vector<Module>& tree,
                                                       Ranks ranks);

}  // namespace hookproof
