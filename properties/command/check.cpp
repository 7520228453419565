#include <algorithm>
#include <chrono>
#include <csignal>
#include <iostream>
#include <random>

#include "properties/command/files.h"
#include "properties/command/job.h"
#include "properties/command/verbs.h"
#include "properties/engine/search.h"

namespace hookproof {
namespace {

volatile std::sig_atomic_t interrupted = 0;

/// The first signal ends the search and still prints the report. The second kills.
void stop_on_signals() {
  struct sigaction action{};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = SA_RESETHAND | SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
}

void require_every_operation(const Coverage& coverage) {
  std::string missing;
  for (const auto name : coverage.operations_never_run()) {
    missing.append(missing.empty() ? "" : ", ").append(name);
  }
  if (missing.empty()) return;
  throw UsageError("hookproof: this is not a pass, because these operations never ran: " + missing +
                   ". Raise --programs or --seconds.");
}

}  // namespace

int check_subject(const Options& options, const CatalogueEntry& subject) {
  check_folder(options.out);
  Job job(options, subject);
  const std::uint64_t seed = options.seed ? *options.seed : std::random_device()();
  job.report.seed = seed;
  stop_on_signals();

  const auto start = std::chrono::steady_clock::now();
  const SearchResult result = search(job.worker, seed, [&](const SearchResult& so_far) {
    const bool has_shrunk = std::any_of(so_far.findings.begin(), so_far.findings.end(),
                                        [](const Finding& finding) { return !finding.flaky; });
    if (interrupted || (options.first && has_shrunk)) return false;
    if (options.programs) return so_far.programs < *options.programs;
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    return spent.count() < options.seconds;
  });

  job.report.programs = result.programs;
  job.report.coverage = result.coverage;
  for (const Finding& finding : result.findings) job.show(job.save(finding));
  const int status = job.finish();
  if (result.findings.size() >= most_findings) {
    std::cerr << "hookproof: the search stopped at " << most_findings << " findings\n";
  }
  if (interrupted) std::cerr << "hookproof: interrupted before the budget was used\n";
  if (status != exit_code::clean) return status;
  if (interrupted) return exit_code::interrupted;
  require_every_operation(result.coverage);
  return status;
}

}  // namespace hookproof
