// libFuzzer as a source of programs. Its loop never returns, and it ends at the first crash, so it
// runs in a process of its own that never runs the subject. It keeps the corpus, chooses what to
// mutate and calls our mutator. The caller runs each mutant in a Worker, and sends back what the
// run covered, which libFuzzer sees as extra counters.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "model/program/rules.h"

namespace hookproof {

class LibFuzzer {
 public:
  /// Whether this build has libFuzzer, which comes with Clang. If not, do not make one.
  static bool is_linked();

  /// What a run covered, as small numbers.
  using Counters = std::vector<std::uint32_t>;
  /// Makes a random program from a seed. A mutation may copy lines from it.
  using Donor = std::function<Program(std::uint64_t)>;

  LibFuzzer(const Rules& rules, const Donor& donor, std::uint64_t seed);
  LibFuzzer(const LibFuzzer&) = delete;
  LibFuzzer& operator=(const LibFuzzer&) = delete;
  ~LibFuzzer();

  /// Hands it a program from elsewhere, which it keeps if the counters are new.
  void offer(const Program& program, const Counters& counters);
  /// Returns a mutant, which report() must follow. It returns nothing if the process was killed
  /// from outside, and throws EnvironmentError if that has ended in any other way.
  std::optional<Program> mutant();
  void report(const Counters& counters);

  [[nodiscard]] pid_t process() const { return process_; }

 private:
  /// What libFuzzer prints, which is shown only if it fails.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> log_;
  pid_t process_ = -1;
  int socket_ = -1;
};

}  // namespace hookproof
