// Runs programs in a long-lived child process, so that a subject that crashes, hangs or exits gives
// a failure like any other. The child is forked with the library already loaded, so replacing it
// is cheap.
#pragma once

#include <sys/types.h>

#include <bitset>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "properties/engine/runner.h"

namespace hookproof {

class Worker {
 public:
  using Duration = std::chrono::milliseconds;

  /// A subject has hung once it has been silent for `patience` in one program, plus an allowance
  /// for the program's size. Throws EnvironmentError if the library cannot start.
  explicit Worker(Library& library, std::string device = "cpu",
                  Duration patience = std::chrono::seconds(3));
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  [[nodiscard]] const Rules& rules() const { return rules_; }
  /// For Verdict::known, from now on.
  void watch_for(std::vector<Trigger> triggers);

  /// All four throw LimitError and EnvironmentError.
  Verdict run(const Program& program) { return run(program, patience_); }
  /// Gives up on a hang sooner, so it may see one where there is none.
  Verdict run_hastily(const Program& program) { return run(program, patience_ / 25); }
  /// In a process that has run no other program.
  Verdict run_fresh(const Program& program);
  /// With Verdict::trace.
  Verdict run_traced(const Program& program);

  /// Of this process and its workers since construction, without the workers' start-up.
  [[nodiscard]] double cpu_seconds() const;

 private:
  Verdict run(const Program& program, Duration patience, bool trace = false);
  /// The first program of a family has the library prepare for it, in this process.
  void prepare(Family family);
  void spawn();
  [[noreturn]] void serve(int socket);
  /// False if the child went silent.
  [[nodiscard]] bool await_reply(const Program& program, Duration patience) const;
  /// Kills the child if it is still alive. Says how it ended.
  std::string reap();

  Library& library_;
  Rules rules_;
  std::string device_;
  std::vector<Trigger> triggers_;
  Duration patience_;
  std::shared_ptr<Progress> progress_;
  pid_t child_ = -1;
  int socket_ = -1;
  bool used_ = false;
  std::bitset<family_names.size()> prepared_;
  double cpu_offset_ = 0;
};

}  // namespace hookproof
