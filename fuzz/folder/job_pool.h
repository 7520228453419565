// The interface to whatever runs a campaign's programs: jobs on this machine, or a cluster. The
// jobs add files to the campaign's corpus and findings.
#pragma once

#include "fuzz/folder/folder.h"
#include "properties/command/invocation.h"

namespace hookproof {

/// Statistics for the current run of a campaign, without its earlier runs.
struct JobStats {
  SearchStats search_stats{};
  double cpu_seconds = 0;
  /// A job has seen a failure that is not a known bug. It may still be shrinking that failure.
  bool has_failure = false;
  /// A round or shard on a cluster has exited with status 1, which means a finding.
  bool has_failed_task = false;
  /// These three are the maximum over the jobs, not the sum.
  std::size_t situation_signals = 0;
  std::size_t code_signals = 0;
  std::size_t megabytes = 0;

  void merge(const JobStats& other) {
    search_stats.merge(other.search_stats);
    cpu_seconds += other.cpu_seconds;
    has_failure |= other.has_failure;
    has_failed_task |= other.has_failed_task;
    situation_signals = std::max(situation_signals, other.situation_signals);
    code_signals = std::max(code_signals, other.code_signals);
    megabytes = std::max(megabytes, other.megabytes);
  }
};

/// The destructor kills any jobs that are still running.
class JobPool {
 public:
  virtual ~JobPool() = default;
  /// Waits briefly, and returns false once all jobs have ended. Throws EnvironmentError.
  virtual bool poll() = 0;
  /// Asks the jobs to save what they have found and then exit.
  virtual void request_stop() = 0;
  [[nodiscard]] virtual JobStats job_stats() const = 0;
};

}  // namespace hookproof
