// What the engine asks of Linux about its processes.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <memory>
#include <new>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "properties/engine/subject/fork.h"

namespace hookproof {

std::shared_ptr<void> map_shared(std::size_t bytes);
/// Makes a T that this process and its later forks all see. Its destructor never runs.
template <class T>
std::shared_ptr<T> share() {
  const auto memory = map_shared(sizeof(T));
  return {memory, new (memory.get()) T};
}

/// A value in shared memory that one process writes and others read. It writes one slot while they
/// read the other.
template <class T>
class Posted {
 public:
  void post(const T& value) {
    slots_[(version_ + 1) % 2] = value;
    ++version_;
  }
  [[nodiscard]] T read() const {
    for (;;) {
      const std::size_t seen = version_;
      const T value = slots_[seen % 2];
      if (version_ == seen) return value;
    }
  }
  /// Returns how often a value has been posted.
  [[nodiscard]] std::size_t version() const { return version_; }

 private:
  std::atomic<std::size_t> version_ = 0;
  std::array<T, 2> slots_{};
};

/// Returns how many cores this process may use.
std::size_t cores();
std::size_t physical_megabytes();

/// Call this in a new fork. The fork then ends with `parent`, leaves no core file, and leaves
/// Ctrl-C to the parent.
void become_child_of(pid_t parent);

/// Call this after become_child_of(). The fork gets a process group of its own, which includes
/// every process that it starts, and the whole group ends with the fork's parent.
void lead_process_group();
/// Kills the group that a child leads. Returns the child's status, and adds up its CPU time.
int end_process_group(pid_t leader, double& cpu_seconds);
/// Whether a child has ended. The caller must still wait for it.
bool has_ended(pid_t child);

/// While this object lives, the process adopts its descendants' orphans. At the end it kills every
/// child that was not there at the start, so that not even a daemon outlives it.
class ChildReaper {
 public:
  ChildReaper();
  ChildReaper(const ChildReaper&) = delete;
  ChildReaper& operator=(const ChildReaper&) = delete;
  ~ChildReaper();
  /// Does what the destructor does, for a process that is about to end without running destructors.
  static void end_children();
};

/// Replaces this process with the command, which is looked for in PATH. Throws EnvironmentError.
[[noreturn]] void execute(std::vector<std::string> command);

/// For both of these, the id zero means this process. They return zero for a process that has gone.
double cpu_seconds_of(pid_t process);
std::size_t resident_megabytes(pid_t process);

/// Describes a status of wait(), as in `crashed (Aborted)` or `exited with status 1`.
std::string describe_ending(int status);

/// The CPU time of this process and its workers since it was made.
struct CpuClock {
  /// Adds the time of the workers that have ended, and subtracts that of start-up.
  double offset_seconds = -cpu_seconds_of(0);
  std::set<pid_t> workers;

  [[nodiscard]] double seconds() const;
};

/// Measures how long a process has made no progress, in a way that a busy machine does not change.
/// Time that it sleeps counts in full. Other time counts as much as the process really computed,
/// and at least a tenth.
class IdleTimer {
 public:
  using Duration = std::chrono::milliseconds;
  /// The caller waits this long before each tick(), so a suspended command counts nothing.
  static constexpr Duration slice{20};

  /// For start-up, where much computing is usual, `counts_computing` is false.
  IdleTimer(pid_t process, bool counts_computing)
      : process_(process), counts_computing_(counts_computing) {}

  /// Counts one more slice, and returns the total.
  Duration tick();

 private:
  pid_t process_;
  bool counts_computing_;
  Duration total_{};
  std::size_t ticks_ = 0;
  double cpu_seconds_ = 0;
  bool group_is_awake_ = false;
};

/// Measures the wall-clock time since it was made.
class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

/// A clock for timeouts. It stands still while this process is suspended, so that the others do not
/// seem to have been silent when it goes on.
class WakingClock {
 public:
  /// Call this several times a second. Returns the seconds since the last call.
  double tick() {
    const double passed = std::min(std::exchange(watch_, {}).seconds(), 1.0);
    seconds_ += passed;
    return passed;
  }
  [[nodiscard]] double seconds() const { return seconds_; }

 private:
  Stopwatch watch_;
  double seconds_ = 0;
};

}  // namespace hookproof
