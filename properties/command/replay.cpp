#include <iostream>

#include "properties/command/files.h"
#include "properties/command/job.h"
#include "properties/command/verbs.h"

namespace hookproof {

int replay_files(const Options& options, const CatalogueEntry& subject) {
  const auto files = read_programs(options.paths);
  Job job(options, subject);
  for (const auto& [path, source] : files) {
    const Verdict verdict = job.worker.run(source.program);
    ++job.report.programs;
    job.report.coverage.merge(verdict.coverage);
    if (options.trace) {
      if (files.size() > 1) std::cout << path << '\n';
      print_trace(std::cout, source, job.library->dialect(), verdict);
    }
    if (!verdict.failure) continue;
    Finding finding{source.program, *verdict.failure};
    finding.flaky = !job.worker.run_fresh(source.program).failure;
    finding.cpu_seconds = job.worker.cpu_seconds();
    job.show({finding, source, path});
  }
  return job.finish();
}

}  // namespace hookproof
