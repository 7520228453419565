// Runs programs in a long-lived child process, so that a subject that crashes, hangs, exits or eats
// memory gives a failure like any other. The child is forked with the library already loaded, so
// replacing it is cheap.
#pragma once

#include <sys/types.h>

#include <bitset>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "properties/engine/runner.h"
#include "properties/engine/tally.h"

namespace hookproof {

class Worker {
 public:
  using Duration = std::chrono::milliseconds;
  /// What one program may add to a worker's memory.
  static constexpr std::size_t most_megabytes = 1024;

  /// A subject has hung once it has been silent for `patience` in one program, plus an allowance
  /// for the program's size. The child starts when it is first needed, which on a GPU takes
  /// seconds.
  explicit Worker(Library& library, std::string device = "cpu",
                  Duration patience = std::chrono::seconds(3));
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  [[nodiscard]] const Rules& rules() const { return rules_; }
  /// Starts the child now, if there is none. Throws EnvironmentError if the library cannot start.
  void start();
  /// For Verdict::known, from now on.
  void watch_for(std::vector<Trigger> triggers);
  /// What becomes of what the subject prints once it has started. A crash's report would come again
  /// for each step of shrinking, so the default is `until_lost`.
  enum class Output : std::uint8_t { shown, until_lost, hidden };
  /// From now on. Gives the earlier choice.
  Output set_output(Output output);

  /// All of these throw LimitError and EnvironmentError.
  Verdict run(const Program& program) { return run(program, Mode::plain, 1); }
  /// Gives up on a runaway sooner, so it may see one where there is none.
  Verdict run_hastily(const Program& program) { return run(program, Mode::plain, haste); }
  /// In a process that has run no other program.
  Verdict run_fresh(const Program& program);
  /// With Verdict::trace.
  Verdict run_traced(const Program& program);
  /// With Verdict::marks.
  Verdict run_marked(const Program& program) { return run(program, Mode::marked, 1); }

  struct Stretch {
    /// Those that passed, or met a known bug.
    Tally passed;
    /// Of the program after them, if that failed.
    std::optional<Verdict> verdict;
  };
  /// For run_stretch(). It starts the child.
  void feed(Sequence sequence);
  /// Has the child draw and run programs itself for a moment, from `first` up to `end`, which
  /// spares sending each. It stops before one that needs run(), so it may have run none.
  Stretch run_stretch(std::size_t first, std::size_t end, bool hastily);

  /// Of this process and its workers since construction, without the workers' start-up.
  [[nodiscard]] double cpu_seconds() const;
  [[nodiscard]] std::size_t megabytes() const;

 private:
  enum class Mode : char { plain, traced, marked, stretch };
  static constexpr int haste = 25;
  struct Shared;

  Verdict run(const Program& program, Mode mode, int hurry);
  /// The first program of a family has the library prepare for it, in this process.
  void prepare(Family family);
  void spawn();
  [[noreturn]] void serve(int socket);
  Verdict answer(std::string_view request, TwinCache& twins);
  Verdict serve_stretch(std::size_t first, std::size_t end, TwinCache& twins);
  void announce(const Program& program);
  /// The reply, or else how the child was lost.
  std::variant<Verdict, Step> ask(const std::string& request, int hurry);
  /// Empty once there is a reply, or else why the child must be stopped.
  [[nodiscard]] std::optional<std::string> await_reply(int hurry) const;
  [[nodiscard]] Verdict lost_in(const Program& program, const Step& ending) const;
  /// Kills the child if it is still alive. Says how it ended.
  std::string reap();

  Library& library_;
  Rules rules_;
  std::string device_;
  std::vector<Trigger> triggers_;
  Sequence sequence_;
  Duration patience_;
  std::shared_ptr<Shared> shared_;
  pid_t child_ = -1;
  int socket_ = -1;
  std::size_t requests_ = 0;
  std::size_t megabytes_at_start_ = 0;
  bool has_started_ = false;
  Output output_ = Output::until_lost;
  std::bitset<family_names.size()> prepared_;
  double cpu_offset_ = 0;
};

}  // namespace hookproof
