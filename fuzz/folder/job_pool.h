// Whatever runs a campaign's programs: jobs on this machine, or a cluster. It adds to the folder's
// corpus and findings.
#pragma once

#include <memory>

#include "fuzz/folder/folder.h"
#include "properties/command/invocation.h"

namespace hookproof {

/// Of the present run.
struct JobStats {
  SearchStats search_stats{};
  double cpu_seconds = 0;
  /// A job has seen a failure that is not known, though it may still be shrinking it.
  bool has_failure = false;
  /// A round or shard on a cluster has exited 1.
  bool has_failed_task = false;
  /// These are the largest of any one job's.
  std::size_t situation_marks = 0;
  std::size_t code_marks = 0;
  std::size_t megabytes = 0;

  void merge(const JobStats& other) {
    search_stats.merge(other.search_stats);
    cpu_seconds += other.cpu_seconds;
    has_failure |= other.has_failure;
    has_failed_task |= other.has_failed_task;
    situation_marks = std::max(situation_marks, other.situation_marks);
    code_marks = std::max(code_marks, other.code_marks);
    megabytes = std::max(megabytes, other.megabytes);
  }
};

/// Its destructor kills what is left of it.
class JobPool {
 public:
  virtual ~JobPool() = default;
  /// Waits a moment. False once all have ended. Throws EnvironmentError.
  virtual bool poll() = 0;
  /// Asks them to end once what they have found is saved.
  virtual void request_stop() = 0;
  [[nodiscard]] virtual JobStats job_stats() const = 0;
};

}  // namespace hookproof
