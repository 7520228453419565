#include <iostream>

#include "properties/command/files.h"
#include "properties/command/job.h"
#include "properties/command/output.h"
#include "properties/command/verbs.h"

namespace hookproof {

int shrink_file(const Options& options, const CatalogueEntry& subject) {
  const ProgramFile file = read_one_program(options.paths.front(), "shrink");
  const Program& program = file.source.program;
  check_folder(options.out);

  Job job(options, subject, {&file, 1});
  check_support(file, job.report.rules, subject.name);
  const Verdict verdict = job.worker.run(program);
  job.report.tally.programs = 1;
  job.report.tally.coverage = verdict.coverage;
  if (verdict.failure) {
    const Finding found{program, *verdict.failure};
    job.show(job.save(confirm(job.worker, found, minimise(job.worker, found)), options.out));
  } else {
    std::cerr << "hookproof: " << file.path << " passes on " << subject.name
              << ", so there is nothing to shrink\n";
  }
  return job.finish();
}

}  // namespace hookproof
