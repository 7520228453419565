#include "properties/engine/worker/peer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "properties/engine/worker/wire.h"

namespace hookproof {
namespace {

constexpr int milliseconds_in_a_moment = 50;
constexpr double seconds_to_end = 2;

}  // namespace

Peer::Peer(std::string name, std::vector<std::string> command, std::size_t sockets)
    : name_(std::move(name)), parent_(getpid()) {
  std::vector<int> other_ends;
  for (std::array<int, 2> ends{}; sockets_.size() < sockets;) {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
      fail_system(("open a socket for " + name_).c_str());
    sockets_.push_back(ends[0]);
    other_ends.push_back(ends[1]);
    command.push_back(std::to_string(ends[1]));
  }
  use_socket(0);
  std::cout.flush();
  process_ = fork();
  if (process_ == 0) {
    become_child_of(parent_);
    for (const int end : other_ends) fcntl(end, F_SETFD, 0);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    try {
      execute(std::move(command));
    } catch (const EnvironmentError& error) {
      std::cerr << "hookproof: " << error.what() << '\n';
      _exit(3);
    }
  }
  for (const int end : other_ends) close(end);
  if (process_ < 0) fail_system(("start " + name_).c_str());
}

Peer::~Peer() {
  for (const int socket : sockets_) {
    shutdown(socket, SHUT_RDWR);  // The workers have copies of it, so closing is not enough.
    close(socket);
  }
  if (process_ < 0) return;
  kill(process_, SIGTERM);
  for (const Stopwatch waited; !has_ended(process_) && waited.seconds() < seconds_to_end;)
    usleep(5000);
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

void Peer::send(std::string_view message) const { wire::send(socket_, message); }

std::optional<std::string> Peer::receive() {
  const bool is_parent = getpid() == parent_ && process_ > 0;
  pollfd watched{.fd = socket_, .events = POLLIN, .revents = 0};
  // A process that the program has forked may keep the socket open after the program has ended.
  if (poll(&watched, 1, milliseconds_in_a_moment) <= 0 && !(is_parent && has_ended(process_)))
    return std::nullopt;
  if (auto message = wire::receive_if_there(socket_)) return message;
  if (!is_parent) throw PeerEnded(name_ + " has ended");
  int status = 0;
  waitpid(std::exchange(process_, -1), &status, 0);
  PeerEnded ended(name_ + " " + describe_ending(status));
  if (WIFEXITED(status)) ended.status = WEXITSTATUS(status);
  throw std::move(ended);
}

}  // namespace hookproof
