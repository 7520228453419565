#include <algorithm>
#include <iostream>

#include "model/program/printable.h"
#include "properties/command/files.h"
#include "properties/command/invocation.h"
#include "properties/command/verbs.h"
#include "properties/export/export.h"

namespace hookproof {

int export_file(const Options& options, const CatalogueEntry& subject) {
  const ProgramFile file = read_one_program(options.paths.front(), "export");
  const Program& program = file.source.program;
  const bool has_probes = program.family() == Family::hooks;
  const auto refuse = [&](const std::string& cause) {
    throw UsageError("hookproof: " + file.path + " cannot be exported, because " + cause);
  };
  if (!program.earlier.empty()) refuse("it holds a run of several programs");
  if (has_probes && subject.export_templates.empty()) {
    refuse(
        "only hookchain and the subjects on torch's modules that come with hookproof can export "
        "probe hooks, and " +
        subject.name + " is not one of those libraries");
  }
  if (has_probes && std::ranges::any_of(program.modules, &Module::tie))
    refuse("a script of probe hooks has no ties");
  if (!has_probes && !subject.emit_statements)
    refuse("only subjects in Python can export these lines");
  Invocation invocation(options, subject, {&file, 1});
  check_support(file, invocation.report.rules, subject.name);
  const Verdict verdict =
      invocation.worker_for(file).run(program, {.wait = wait_for(file.source), .traced = true});
  const std::optional<Failure>& failure = verdict.failure;
  if (!failure) {
    std::cerr << "hookproof: " << printable(file.path) << " passes on " << subject.name
              << ", so the reproducer will pass too\n";
  }
  const ExportRequest request{subject,
                              file.source,
                              invocation.report.rules,
                              failure,
                              verdict.trace,
                              describe_versions(invocation.report),
                              invocation.report.device};
  const auto script = has_probes ? export_probes(request) : export_statements(request);
  if (!script) refuse("only a Python script can compare the modules' gradients and attributes");
  std::cout << script.value_or("");
  return exit_code::clean;
}

}  // namespace hookproof
