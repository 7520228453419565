// Another program that this process starts, and exchanges messages with in the framing of wire.h.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "hookproof/adapter.h"
#include "properties/engine/worker/process.h"

namespace hookproof {

/// The program has ended, and has printed why.
struct PeerEnded : EnvironmentError {
  using EnvironmentError::EnvironmentError;
  /// Its exit status, or -1 if it has none or this process is not its parent.
  int status = -1;
};

class Peer {
 public:
  /// Starts `command`, with the number of each socket as one more word, and does not wait for it.
  /// Its output goes to stderr. `name` stands for it in errors.
  Peer(std::string name, std::vector<std::string> command, std::size_t sockets = 1);
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  /// Sends SIGTERM and closes the sockets. The program then has two seconds to clean up.
  ~Peer();

  /// Chooses the socket for the later messages. Each fork of this process needs one of its own.
  void use_socket(std::size_t index) { socket_ = sockets_.at(index); }
  /// A message to a program that has ended is dropped, and the next receive() reports the end.
  void send(std::string_view message) const;
  /// Waits for a moment, and returns a message if one has come. Throws PeerEnded.
  std::optional<std::string> receive();

 private:
  std::string name_;
  pid_t parent_;
  pid_t process_ = -1;
  std::vector<int> sockets_;
  int socket_ = -1;
};

}  // namespace hookproof
