// Writes a program as a script or a test that needs only the library under test.
#pragma once

#include <optional>
#include <string>

#include "model/program/failure.h"
#include "model/program/rules.h"
#include "model/text/parse.h"
#include "properties/engine/subject/catalogue.h"

namespace hookproof {

/// A test that is meant for a pull request should have no more lines than this.
inline constexpr std::size_t max_test_lines = 40;

struct ExportRequest {
  const CatalogueEntry& subject;
  const Source& source;
  const Rules& rules;
  /// With a failure, the script checks that step. Without one, it checks all that it can.
  std::optional<Failure> failure;
  /// What the subject did in each step.
  const std::vector<Step>& trace;
  /// The libraries' versions and the device, on which the program has just run.
  std::string tested;
  std::string device;
  /// Asks for a short pytest case in place of a script. There must be a failure.
  bool is_test = false;

  /// Returns the program up to its failure.
  [[nodiscard]] Program program() const;
  /// Returns the comment at the top of the script.
  [[nodiscard]] std::string heading() const;
};

/// Returns the program with a pre callback on each hook that has no callback in a call. A test of
/// it also shows a wrong fix under which such a hook runs when it should not.
Program with_visible_hooks(Program program);

/// Returns nothing if the subject's template has no way to check for this kind of failure.
std::optional<std::string> export_probes(const ExportRequest& request);
std::string export_statements(const ExportRequest& request);

/// These describe a program's parts for the Python package, which turns them into code, both to run
/// them and to export them. This JSON is not a stored format.
std::string to_json(const std::vector<Module>& modules);
std::string to_json(const Statement& statement, ModuleId module);

}  // namespace hookproof
