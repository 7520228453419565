#include <algorithm>
#include <iostream>
#include <utility>

#include "model/program/printable.h"
#include "properties/command/files.h"
#include "properties/command/invocation.h"
#include "properties/command/verbs.h"
#include "properties/export/export.h"

namespace hookproof {
namespace {

[[noreturn]] void refuse(const ProgramFile& file, const std::string& cause) {
  throw UsageError("hookproof: " + file.path + " cannot be exported, because " + cause);
}

/// A subject in C++ cannot be replayed from a script, so its export is always a plain test.
void check_plain_test(const ProgramFile& file, const CatalogueEntry& subject, bool as_pytest) {
  const Program& program = file.source.program;
  const bool has_probes = program.family() == Family::hooks;
  if (!has_probes && !subject.write_test)
    refuse(file, "only subjects in Python can export these lines");
  if (as_pytest && (!subject.try_test || (!has_probes && program.family() != Family::network)))
    refuse(file, "--pytest is for the probe hooks and networks of Python subjects. Leave it out");
  const std::string advice = as_pytest ? ". Leave out --pytest" : "";
  if (!program.earlier.empty()) refuse(file, "it holds a run of several programs" + advice);
  if (has_probes && subject.export_templates.empty())
    refuse(file, "there is no plain test for the probe hooks of " + subject.name + advice);
  if (has_probes && std::ranges::any_of(program.modules, &Module::tie))
    refuse(file, "a plain test of probe hooks has no ties" + advice);
}

/// Makes the hooks visible, if the program then still fails in the same step.
void sharpen(Source& source, Verdict& verdict, Worker& worker) {
  if (source.program.family() != Family::hooks || !verdict.failure) return;
  const Program sharper = with_visible_hooks(source.program);
  if (!supports(worker.rules(), sharper)) return;
  Verdict again = worker.run(sharper, {.wait = wait_for(source), .traced = true});
  if (!again.failure || again.failure->step != verdict.failure->step) return;
  source.program = sharper;
  verdict = std::move(again);
}

/// A test is short because it leaves things out, so it may have lost the failure.
void check_test(const std::string& test, const ProgramFile& file, const CatalogueEntry& subject,
                const Failure& failure) {
  const std::string raised = failure.is_hang_or_oom() ? "AssertionError" : subject.try_test(test);
  const bool has_ended_alike = failure.actual.outcome == Outcome::crashed
                                   ? raised == "crash"
                                   : failure.actual.message.starts_with(raised + ":");
  if (raised != "AssertionError" && !has_ended_alike) {
    refuse(file, "a short test " + (raised.empty() ? "passes" : "fails with " + raised) +
                     ", and so does not show this failure. Leave out --pytest");
  }
  if (const auto lines = std::ranges::count(test, '\n'); std::cmp_greater(lines, max_test_lines))
    std::cerr << "hookproof: this test has " << lines
              << " lines, so shorten it before you submit it\n";
}

}  // namespace

int export_file(const Options& options, const CatalogueEntry& subject) {
  ProgramFile file = read_one_program(options.paths.front(), "export");
  const bool is_exact = subject.try_test && !options.pytest;
  if (!is_exact) check_plain_test(file, subject, options.pytest);
  Invocation invocation(options, subject, {&file, 1});
  check_support(file, invocation.report.rules, subject.name);
  Worker& worker = invocation.worker_for(file);
  Verdict verdict =
      worker.run(file.source.program, {.wait = wait_for(file.source), .traced = true});
  if (options.pytest) sharpen(file.source, verdict, worker);
  if (!verdict.failure && options.pytest)
    refuse(file, "it passes on " + subject.name +
                     ". Export the test before the fix, or leave out --pytest");
  if (!verdict.failure) {
    std::cerr << "hookproof: " << printable(file.path) << " passes on " << subject.name
              << ", so the reproducer will pass too\n";
  }
  const ExportRequest request{subject,
                              file.source,
                              invocation.report.rules,
                              verdict.failure,
                              verdict.trace,
                              describe_versions(invocation.report),
                              invocation.report.device,
                              options.pytest};
  const bool has_probes = file.source.program.family() == Family::hooks;
  const auto script = is_exact     ? export_exactly(request)
                      : has_probes ? export_probes(request)
                                   : export_network(request);
  if (!script)
    refuse(file, "only a Python script can compare the modules' gradients and attributes");
  if (options.pytest && verdict.failure) check_test(*script, file, subject, *verdict.failure);
  std::cout << *script;
  return exit_code::clean;
}

}  // namespace hookproof
