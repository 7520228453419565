#include <iostream>

#include "model/program/printable.h"
#include "properties/command/files.h"
#include "properties/command/invocation.h"
#include "properties/command/output.h"
#include "properties/command/verbs.h"

namespace hookproof {

int shrink_file(const Options& options, const CatalogueEntry& subject) {
  const ProgramFile file = read_one_program(options.paths.front(), "shrink");
  const Program& program = file.source.program;
  check_folder(options.out);

  Invocation invocation(options, subject, {&file, 1});
  Worker& worker = invocation.worker_for(file);
  check_support(file, worker.rules(), subject.name);
  invocation.status.begin("replaying " + file.path);
  const Verdict verdict = worker.run(program, {.wait = wait_for(file.source)});
  invocation.report.search_stats.programs = 1;
  invocation.report.search_stats.run_stats = verdict.run_stats;
  if (verdict.failure) {
    invocation.status.begin("shrinking");
    const Finding found{program, *verdict.failure};
    FiledFinding filed =
        invocation.save(confirm(worker, found, shrink_finding(worker, found)), options.out);
    invocation.locate(filed);
    invocation.show(std::move(filed));
  } else {
    invocation.status.end();
    std::cerr << "hookproof: " << printable(file.path) << " passes on " << subject.name
              << ", so there is nothing to shrink\n";
  }
  return invocation.finish();
}

}  // namespace hookproof
