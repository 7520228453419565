// An earlier version of the library under test. One process can import only one version, so this
// one is in another hookproof process, which has workers of its own and runs the programs that it
// is sent.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "properties/engine/worker/workers.h"

namespace hookproof {

/// What that process says of itself once it has started.
struct Greeting {
  /// A text like `diffusers 0.42.0, torch 2.14.1`.
  std::string versions;
  /// The folders that it has put first on its path.
  std::vector<std::string> folders;
};

/// The process has ended, and has printed why.
struct EarlierVersionEnded : EnvironmentError {
  explicit EarlierVersionEnded(int ending);
  /// Its exit status, or -1 if a signal ended it.
  int status;
};

/// Not thread-safe. Its methods throw Stopped once `is_interrupted` holds, and EarlierVersionEnded.
class EarlierVersion {
 public:
  /// Starts `command` with the number of its socket as one more word, and does not wait for it.
  EarlierVersion(std::vector<std::string> command, std::function<bool()> is_interrupted);
  EarlierVersion(const EarlierVersion&) = delete;
  EarlierVersion& operator=(const EarlierVersion&) = delete;
  ~EarlierVersion();

  /// Waits until the process has started.
  const Greeting& greeting();
  /// Sends a program and returns at once, so that both versions can run it at the same time.
  void begin(const Program& program, const Worker& like, Worker::Options options = {});
  /// Runs the program on the device of `like`, unless begin() has just sent it. Returns nothing if
  /// that version lacks something that the program needs.
  std::optional<Verdict> run(const Program& program, const Worker& like,
                             Worker::Options options = {});

 private:
  std::string receive();

  std::function<bool()> is_interrupted_;
  pid_t process_ = -1;
  int socket_ = -1;
  std::optional<Greeting> greeting_;
  /// The request that has not been answered yet.
  std::string pending_;
};

/// The other end. It returns when the socket is closed.
void serve_as_earlier_version(int socket, const Greeting& greeting, Workers& workers);

}  // namespace hookproof
