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

using Form = ExportRequest::Form;

std::string option_for(Form form) { return form == Form::test ? "--pytest" : "--issue"; }

[[noreturn]] void refuse(const ProgramFile& file, const std::string& cause) {
  throw UsageError("hookproof: " + file.path + " cannot be exported, because " + cause);
}

/// A subject in C++ cannot be replayed from a script, so its export is always a plain test.
void check_plain_test(const ProgramFile& file, const CatalogueEntry& subject, Form form) {
  const bool is_short = form != Form::whole;
  const Program& program = file.source.program;
  const bool has_probes = program.family() == Family::hooks;
  if (!has_probes && !subject.write_test)
    refuse(file, "only subjects in Python can export these lines");
  if (is_short && (!subject.try_test || (!has_probes && program.family() != Family::network)))
    refuse(file, option_for(form) +
                     " is for the probe hooks and networks of Python subjects. Leave it out");
  const std::string advice = is_short ? ". Leave out " + option_for(form) : "";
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
void check_probes_test(const std::string& test, const ProgramFile& file,
                       const ExportRequest& request, const Failure& failure) {
  const std::string raised =
      failure.is_hang_or_oom() ? "AssertionError" : request.subject.try_test(test);
  const bool has_ended_alike = failure.actual.outcome == Outcome::crashed
                                   ? raised == "crash"
                                   : failure.actual.message.starts_with(raised + ":");
  if (raised != "AssertionError" && !has_ended_alike) {
    refuse(file, "a short test " + (raised.empty() ? "passes" : "fails with " + raised) +
                     ", and so does not show this failure. Leave out " + option_for(request.form));
  }
}

/// Returns the test with a call of it at the end.
std::string as_script(const std::string& test) {
  const std::size_t name = test.rfind("def test_") + sizeof "def " - 1;
  return test + "\n\n" + test.substr(name, test.find('(', name) - name) + "()\n";
}

struct Exported {
  std::string text;
  Source source;
  std::optional<Failure> failure;
};

Exported exported(Invocation& invocation, const CatalogueEntry& subject, ProgramFile file,
                  Form form) {
  const bool is_short = form != Form::whole;
  const bool has_probes = file.source.program.family() == Family::hooks;
  Worker& worker = invocation.worker_for(file);
  Verdict verdict =
      worker.run(file.source.program, {.wait = wait_for(file.source), .traced = true});
  if (is_short) sharpen(file.source, verdict, worker);
  if (!verdict.failure && is_short)
    refuse(file, "it passes on " + subject.name + ". Export it before the fix, or leave out " +
                     option_for(form));
  const ExportRequest request{subject,         file.source,   invocation.report.rules,
                              verdict.failure, verdict.trace, describe_versions(invocation.report),
                              worker.device(), form};
  auto text = subject.try_test && !is_short ? export_exactly(request)
              : has_probes                  ? export_probes(request)
                                            : export_network(request);
  if (!text) refuse(file, "only a Python script can compare the modules' gradients and attributes");
  if (is_short && has_probes && verdict.failure)
    check_probes_test(*text, file, request, *verdict.failure);
  return {form == Form::issue && has_probes ? as_script(*text) : *text, file.source,
          verdict.failure};
}

}  // namespace

std::string Invocation::script_for(const ProgramFile& file) {
  check_plain_test(file, subject_, Form::issue);
  return exported(*this, subject_, file, Form::issue).text;
}

int export_file(const Options& options, const CatalogueEntry& subject) {
  const ProgramFile file = read_one_program(options.paths.front(), "export");
  const Form form = options.issue ? Form::issue : options.pytest ? Form::test : Form::whole;
  if (!subject.try_test || form != Form::whole) check_plain_test(file, subject, form);
  Invocation invocation(options, subject, {&file, 1});
  check_support(file, invocation.report.rules, subject.name);
  const auto [text, source, failure] = exported(invocation, subject, file, form);
  if (!failure) {
    std::cerr << "hookproof: " << printable(file.path) << " passes on " << subject.name
              << ", so the reproducer will pass too\n";
  }
  if (const auto lines = std::ranges::count(text, '\n');
      form != Form::whole && std::cmp_greater(lines, max_test_lines))
    std::cerr << "hookproof: this " << (options.issue ? "script" : "test") << " has " << lines
              << " lines, so shorten it before you submit it\n";
  if (!options.issue || !failure) {
    std::cout << text;
    return exit_code::clean;
  }
  FiledFinding filed{{source.program, *failure}, source, file.path};
  filed.device = invocation.worker_for(file).device();
  filed.script = text;
  invocation.locate(filed);
  if (const UpstreamCause* cause =
          invocation.upstream.cause_of(filed.finding, invocation.report.rules))
    filed.upstream = *cause;
  invocation.status.end();
  std::cout << issue_for(invocation.report, filed);
  return exit_code::clean;
}

}  // namespace hookproof
