#include <algorithm>
#include <limits>

#include "properties/command/interrupt.h"
#include "properties/command/output.h"
#include "properties/command/status_line.h"
#include "properties/command/verbs.h"
#include "properties/engine/exhaustive.h"
#include "properties/engine/process.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

bool is_satisfied(const Options& options, const SearchResult& result) {
  return options.first && !std::ranges::all_of(result.findings, &Finding::flaky);
}

SearchResult search_here(Job& job, SearchPlan plan) {
  const Options& options = job.options;
  const bool timed = !options.programs && !options.exhaustive;
  plan.programs = options.programs.value_or(std::numeric_limits<std::size_t>::max());
  StatusLine status_line(job.report.subject);
  std::optional<Stopwatch> watch;  // From the first question, which comes after start-up.
  return search(job.worker, std::move(plan), [&](const SearchResult& so_far) {
    const double spent = (watch ? *watch : watch.emplace()).seconds();
    status_line.update(spent, so_far.programs, so_far.findings.size());
    return !interrupted() && !is_satisfied(options, so_far) && (!timed || spent < options.seconds);
  });
}

SearchResult search_exhaustively(Job& job, std::size_t depth) {
  const Options& options = job.options;
  const auto [shard, shards] = options.shard;
  const Enumeration all(job.report.rules, options.modules, depth);
  SearchResult result =
      options.scheduler
          ? search_on_cluster(job)
          : search_here(job, {.known = &job.known, .sequence = all.sequence(shard, shards)});
  const std::size_t due = (all.count() + shards - 1 - shard) / shards;
  const bool stopped =
      interrupted() || is_satisfied(options, result) || result.findings.size() >= most_findings;
  if (result.programs != due && !stopped) {
    throw std::logic_error("the exhaustive search ran " + counted(result.programs, "program") +
                           ", and the recurrence gives " + with_commas(due));
  }
  job.report.notes = {
      {"exhaustive",
       (result.programs == all.count() ? "all"
                                       : "only " + with_commas(result.programs) + " of the") +
           " " + counted(all.count(), "program") + " of up to " + counted(depth, "operation")},
      {"alphabet", all.alphabet()}};
  return result;
}

}  // namespace

int check_subject(const Options& options, const CatalogueEntry& subject) {
  check_folder(options.out);
  Job job(options, subject);
  job.begin_search();
  const Report& report = job.report;
  SearchResult result =
      options.exhaustive ? search_exhaustively(job, *options.exhaustive)
                         : search_here(job, {report.seed.value_or(0), report.profiles, &job.known});
  return job.finish_search(std::move(result),
                           [&](const Finding& finding) { return job.save(finding, options.out); });
}

}  // namespace hookproof
