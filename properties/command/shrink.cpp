#include <iostream>

#include "properties/command/files.h"
#include "properties/command/job.h"
#include "properties/command/output.h"
#include "properties/command/verbs.h"
#include "properties/engine/printable.h"

namespace hookproof {

int shrink_file(const Options& options, const CatalogueEntry& subject) {
  const ProgramFile file = read_one_program(options.paths.front(), "shrink");
  const Program& program = file.source.program;
  check_folder(options.out);

  Job job(options, subject, {&file, 1});
  Worker& worker = job.worker_for(file);
  check_support(file, worker.rules(), subject.name);
  const Verdict verdict = worker.run(program, {.wait = wait_for(file.source)});
  job.report.tally.programs = 1;
  job.report.tally.coverage = verdict.coverage;
  if (verdict.failure) {
    const Finding found{program, *verdict.failure};
    job.show(job.save(confirm(worker, found, minimise(worker, found)), options.out));
  } else {
    std::cerr << "hookproof: " << printable(file.path) << " passes on " << subject.name
              << ", so there is nothing to shrink\n";
  }
  return job.finish();
}

}  // namespace hookproof
