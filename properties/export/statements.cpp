// Exports a program of statements. The subject supplies the code that it runs for those lines, and
// its ExportTemplate adds the check.
#include <algorithm>

#include "model/oracles/oracle.h"
#include "model/program/tree.h"
#include "model/text/format.h"
#include "properties/export/export.h"
#include "properties/export/export_template.h"
#include "properties/report/json.h"

namespace hookproof {
namespace {

Json describe(const std::vector<Module>& declared) {
  Json modules = Json::array();
  const ModuleTree tree(declared);
  const auto ties = ties_of(declared);
  for (ModuleId id = 0; id < tree.size(); ++id) {
    const Module& module = declared[id];
    modules.push_back(
        {{"path", format_path(declared, id)},
         {"real", !module.shares},
         {"ties", ties[id]},
         {"tied",
          module.tie ? Json{module.parent.value_or(0), module.shares.value_or(0)} : Json::array()},
         {"kind", kind_name(module.kind)},
         {"children", tree.children(id)}});
  }
  return modules;
}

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

/// Returns the plan of the line to check, and sets `lines` to those that have an effect, up to and
/// with that line. In a program that passes, the last read-only line is checked.
Plan plan_lines(const Program& program, const ExportRequest& request,
                std::vector<Operation>& lines) {
  const auto oracle = make_oracle(program, request.rules);
  Plan checked;
  std::ptrdiff_t kept = 0;
  for (std::size_t step = 0; step < program.operations.size(); ++step) {
    const Operation& line = program.operations[step];
    Plan plan = oracle->plan(line);
    if (!plan.operation) continue;
    Step expected = plan.expected;
    Step actual = step < request.trace.size() ? request.trace[step] : Step{};
    oracle->review(expected, actual);
    lines.push_back(*plan.operation);
    if (!request.failure && !line.is_read_only() && kept > 0) continue;
    checked = std::move(plan);
    kept = std::ssize(lines);
  }
  lines.erase(lines.begin() + kept, lines.end());
  return checked;
}

}  // namespace

std::string to_json(const std::vector<Module>& modules) { return text_of(describe(modules)); }

std::string to_json(const Statement& statement, ModuleId module) {
  return text_of(describe(statement, module));
}

std::string export_statements(const ExportRequest& request) {
  const Program program = request.program();
  const std::optional<Failure>& failure = request.failure;
  std::vector<Operation> lines;
  Plan plan = plan_lines(program, request, lines);
  const Step& expected = failure ? failure->expected : plan.expected;
  // The script compares the observations of one kind, or else only the line's outcome.
  std::string kind(failure ? failure->wrong_kind() : "");
  if (!failure && !expected.observations.empty()) kind = expected.observations.back().kind;
  if (!failure && !plan.compared.empty()) kind = plan.compared.back();
  const bool of_network = program.family() == Family::network;
  if (std::ranges::count(plan.compared, kind) == 0 && !of_network) plan.twin.clear();
  std::vector<std::string> due;
  for (const auto& [its_kind, about, value] : expected.observations) {
    if (its_kind == kind) due.push_back("(" + literal(about) + ", " + literal(value) + ")");
  }
  const bool closes = failure && failure->step == program.operations.size();
  const auto [text, code] =
      request.subject.emit_statements(text_of({{"family", info_of(program.family()).name},
                                               {"device", request.device},
                                               {"network", program.network},
                                               {"modules", describe(program.modules)},
                                               {"lines", describe(lines)},
                                               {"twin", describe(plan.twin)},
                                               {"closes", closes},
                                               {"is_test", request.is_test},
                                               {"kind", kind},
                                               {"text", format(program)},
                                               {"rtol", plan.tolerance.rtol},
                                               {"atol", plan.tolerance.atol}}));
  const Values check{{"kind", kind.empty() ? "" : literal(kind)},
                     {"expected", join(due, ", ")},
                     {"has_twin", flag(!plan.twin.empty())},
                     {"is_refused", flag(expected.outcome == Outcome::refused)},
                     {"closes", flag(closes)}};
  const ExportTemplate subject(text);
  return subject.script(request.heading(), subject.fill("main", with(code, check)));
}

}  // namespace hookproof
