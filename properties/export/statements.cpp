// Exports that the Python package completes or runs: the exact reproducer, and a network's test.
#include <filesystem>

#include "model/oracles/oracle.h"
#include "model/program/tree.h"
#include "model/text/format.h"
#include "properties/export/export.h"
#include "properties/export/export_template.h"
#include "properties/report/describe.h"
#include "properties/report/json.h"

namespace hookproof {
namespace {

Json describe(const Statement& statement, ModuleId module) {
  Json words = Json::object();
  for (std::size_t i = 0; i < statement.words.size(); ++i) {
    words[std::string(statement.syntax().slots[i].name)] = statement.words[i];
  }
  return {{"keyword", statement.syntax().keyword}, {"module", module}, {"words", words}};
}

Json describe(std::span<const Operation> lines) {
  Json described = Json::array();
  for (const Operation& line : lines)
    described.push_back(describe(*line.as<Statement>(), line.module));
  return described;
}

/// A user's file is looked for where it was given, and then at its absolute path.
constexpr const char* python_template = R"(
@@ comment = # $text
@@ script
$heading
$imports
$body
@@ import os = import os
@@ exact
import hookproof

PROGRAM = [
    $lines
]


# Run this file with python, which exits 1 if the fault is there, or with pytest.
def test_the_program():
    subject = $subject$[file: if os.path.exists($file) else $absolute]
    hookproof.replay("\n".join(PROGRAM), subject, device=$device)


if __name__ == "__main__":
    test_the_program()
)";

}  // namespace

std::string to_json(const std::vector<Module>& modules) {
  Json described = Json::array();
  const ModuleTree tree(modules);
  const auto ties = ties_of(modules);
  for (ModuleId id = 0; id < tree.size(); ++id) {
    const Module& module = modules[id];
    described.push_back(
        {{"path", format_path(modules, id)},
         {"real", !module.shares},
         {"ties", ties[id]},
         {"tied",
          module.tie ? Json{module.parent.value_or(0), module.shares.value_or(0)} : Json::array()},
         {"kind", kind_name(module.kind)},
         {"children", tree.children(id)}});
  }
  return text_of(described);
}

std::string to_json(const Statement& statement, ModuleId module) {
  return text_of(describe(statement, module));
}

std::string export_exactly(const ExportRequest& request) {
  const std::string& subject = request.subject.name;
  const std::string file = subject.substr(0, subject.rfind(':'));
  const std::vector<std::string> lines = split_at(format(request.program()), '\n');
  const ExportTemplate python(python_template);
  return python.script(
      request.heading(),
      python.fill("exact", {{"lines", joined(lines, ",\n", literal) + ","},
                            {"subject", literal(subject)},
                            {"file", file == subject ? "" : literal(file)},
                            {"absolute", literal(std::filesystem::absolute(subject).string())},
                            {"device", literal(request.device)}}));
}

std::string export_network(const ExportRequest& request) {
  const Program program = request.program();
  const auto oracle = make_oracle(program, request.rules);
  // The test has only the lines that have an effect, and the last of them fails.
  std::vector<Operation> lines;
  std::vector<std::size_t> refused;
  Plan last;
  for (std::size_t step = 0; step < program.operations.size(); ++step) {
    Plan plan = oracle->plan(program.operations[step]);
    if (!plan.operation) continue;
    Step actual = step < request.trace.size() ? request.trace[step] : Step{};
    oracle->review(plan.expected, actual);
    if (plan.preparation) lines.push_back(*plan.preparation);
    if (actual.outcome == Outcome::refused && step + 1 < program.operations.size())
      refused.push_back(lines.size());
    lines.push_back(*plan.operation);
    last = std::move(plan);
  }
  const Failure failure = request.failure.value_or(Failure());
  const auto [due, seen] = failure.wrong_observation();
  const Observation wrong = due ? *due : seen ? *seen : Observation();
  const bool is_issue = request.form == ExportRequest::Form::issue;
  const std::string test = request.subject.write_test(
      text_of({{"device", request.device},
               {"is_issue", is_issue},
               {"network", request.source.program.network},
               {"tree", to_json(request.source.program.modules)},
               {"ranks", request.rules.ranks_of(program)},
               {"lines", describe(lines)},
               {"refused", refused},
               {"twin", describe(last.twin)},
               {"kind", wrong.kind},
               {"about", wrong.about},
               {"due", wrong.value},
               {"has_hung", failure.is_hang_or_oom()},
               {"has_crashed", failure.actual.outcome == Outcome::crashed},
               {"exception", first_line(failure.actual.message)},
               {"origin", failure.actual.origin},
               {"rtol", last.tolerance.rtol},
               {"atol", last.tolerance.atol}}));
  // The test brings its own imports, and a bug report says all that a heading would.
  return (is_issue ? "" : ExportTemplate(python_template).script(request.heading(), "")) + test +
         '\n';
}

}  // namespace hookproof
