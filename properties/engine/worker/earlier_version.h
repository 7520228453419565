// An earlier version of the library under test. One process can import only one version, so this
// one is in another hookproof process, which has a job for each job of the search and runs the
// programs that it is sent.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "properties/engine/worker/peer.h"
#include "properties/engine/worker/workers.h"

namespace hookproof {

/// What that process says of itself once it has started.
struct Greeting {
  /// A text like `diffusers 0.42.0, torch 2.14.1`.
  std::string versions;
  /// The folders that it has put first on its path.
  std::vector<std::string> folders;
};

/// Not thread-safe. Its methods throw Stopped once `is_interrupted` holds, and PeerEnded.
class EarlierVersion {
 public:
  /// Starts `command` as a Peer with a socket for each job, and does not wait for it.
  EarlierVersion(std::vector<std::string> command, std::size_t jobs,
                 std::function<bool()> is_interrupted);

  /// Each job of a search calls this before it runs a program.
  void use_for_job(std::size_t job);
  /// Waits until the process has started. Call this before any program is sent.
  const Greeting& greeting();
  /// Sends a program and returns at once, so that both versions can run it at the same time.
  void begin(const Program& program, const Worker& like, Worker::Wait wait = Worker::Wait::full);
  /// Runs the program on the device of `like`, unless begin() has just sent it. Returns nothing if
  /// that version lacks something that the program needs.
  std::optional<Verdict> run(const Program& program, const Worker& like,
                             Worker::Wait wait = Worker::Wait::full);

 private:
  std::string receive();
  std::string await_reply();

  std::function<bool()> is_interrupted_;
  Peer peer_;
  std::optional<Greeting> greeting_;
  /// The request that has not been answered yet.
  std::string pending_;
};

/// These are the other end. The greeting goes to the first socket. serve_job() returns when its
/// socket is closed.
void greet(int socket, const Greeting& greeting);
void serve_job(int socket, Workers& workers);

}  // namespace hookproof
