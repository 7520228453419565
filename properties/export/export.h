// Writes a program as a reproducer that imports hookproof, or as a test that needs only the
// library.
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
  /// A short pytest case and the script for a bug report both need a failure.
  enum class Form : std::uint8_t { whole, test, issue };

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
  Form form = Form::whole;

  [[nodiscard]] bool is_test() const { return form != Form::whole; }
  /// Returns the program up to its failure.
  [[nodiscard]] Program program() const;
  /// Returns the comment at the top of the script.
  [[nodiscard]] std::string heading() const;
};

/// Returns the program with a pre callback on each hook that has no callback in a call. A test of
/// it also shows a wrong fix under which such a hook runs when it should not.
Program with_visible_hooks(Program program);

/// Returns a Python script that has hookproof replay the program. It works for any program.
std::string export_exactly(const ExportRequest& request);
/// These two return a plain test. The first returns nothing if the subject's template has no way to
/// check for this kind of failure. The second has run its test, and throws UsageError if that did
/// not show the failure.
std::optional<std::string> export_probes(const ExportRequest& request);
std::string export_network(const ExportRequest& request);

/// These describe a program's parts for the Python package. This JSON is not a stored format.
std::string to_json(const std::vector<Module>& modules);
std::string to_json(const Statement& statement, ModuleId module);

}  // namespace hookproof
