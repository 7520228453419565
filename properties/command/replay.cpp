#include <iostream>

#include "properties/command/files.h"
#include "properties/command/job.h"
#include "properties/command/verbs.h"

namespace hookproof {

int replay_files(const Options& options, const CatalogueEntry& subject) {
  const auto files = read_programs(options.paths);
  Job job(options, subject);
  job.require_support(files);
  for (const auto& [path, source] : files) {
    const Verdict verdict =
        options.trace ? job.worker.run_traced(source.program) : job.worker.run(source.program);
    ++job.report.programs;
    job.report.coverage.merge(verdict.coverage);
    if (options.trace) {
      if (files.size() > 1) std::cout << path << '\n';
      print_trace(std::cout, source, verdict.trace);
    }
    if (!verdict.failure) {
      job.report.passed.push_back(path);
      continue;
    }
    FiledFinding filed{{source.program, *verdict.failure}, source, path};
    filed.finding.flaky = !job.worker.run_fresh(source.program).failure;
    if (const auto* entry = job.known.explain(job.worker, source.program, verdict)) {
      filed.known = entry->bug.file;
    }
    filed.finding.cpu_seconds = job.worker.cpu_seconds();
    job.show(std::move(filed));
  }
  return job.finish();
}

}  // namespace hookproof
