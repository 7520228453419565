// What the engine asks of Linux about its processes.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <memory>
#include <new>
#include <string>
#include <vector>

namespace hookproof {

/// Throws EnvironmentError with errno's cause: `cannot WHAT: ...`.
[[noreturn]] void fail_system(const char* what);

std::shared_ptr<void> map_shared(std::size_t bytes);
/// A T that this process and its later forks all see. It is never destroyed.
template <class T>
std::shared_ptr<T> share() {
  const auto memory = map_shared(sizeof(T));
  return {memory, new (memory.get()) T};
}

/// For a new fork: it ends with `parent`, leaves no core file, and leaves Ctrl-C to the parent.
void become_child_of(pid_t parent);

/// Replaces this process, looking in PATH. Throws EnvironmentError.
[[noreturn]] void execute(std::vector<std::string> command);

/// For both, zero is this process, and one that has gone gives zero.
double cpu_seconds_of(pid_t process);
std::size_t resident_megabytes(pid_t process);

/// From a status of wait(): `crashed (Aborted)` or `exited with status 1`.
std::string describe_ending(int status);

/// By the wall clock, since it was made.
class Stopwatch {
 public:
  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace hookproof
