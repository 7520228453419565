#include "properties/engine/worker/earlier_version.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <iostream>
#include <sstream>

#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/worker/wire.h"

namespace hookproof {
namespace {

constexpr int milliseconds_between_looks = 50;
/// The process gets this long to end its workers and delete its files.
constexpr double seconds_to_end = 2;

/// A request is the options' bytes, a line with the device, and the program's text.
std::string request_for(const Program& program, const Worker& like, Worker::Options options) {
  return std::string(reinterpret_cast<const char*>(&options), sizeof options) + like.device() +
         '\n' + format(program);
}

Verdict answer(std::string_view request, Workers& workers) {
  Worker::Options options;
  std::memcpy(&options, request.data(), sizeof options);
  request.remove_prefix(sizeof options);
  Worker& worker = workers.on(std::string(request.substr(0, request.find('\n'))));
  const Program program = parse(request.substr(request.find('\n') + 1)).program;
  if (!supports(worker.rules(), program)) throw LimitError("this version cannot run the program");
  return worker.run(program, options);
}

}  // namespace

EarlierVersionEnded::EarlierVersionEnded(int ending)
    : EnvironmentError("the process for the earlier version " + describe_ending(ending)),
      status(WIFEXITED(ending) ? WEXITSTATUS(ending) : -1) {}

EarlierVersion::EarlierVersion(std::vector<std::string> command,
                               std::function<bool()> is_interrupted)
    : is_interrupted_(std::move(is_interrupted)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    fail_system("open a socket for the earlier version");
  command.push_back(std::to_string(ends[1]));
  std::cout.flush();
  const pid_t parent = getpid();
  process_ = fork();
  if (process_ == 0) {
    become_child_of(parent);
    fcntl(ends[1], F_SETFD, 0);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    try {
      execute(std::move(command));
    } catch (const EnvironmentError& error) {
      std::cerr << "hookproof: " << error.what() << '\n';
      _exit(3);
    }
  }
  close(ends[1]);
  socket_ = ends[0];
  if (process_ < 0) fail_system("start the earlier version");
}

EarlierVersion::~EarlierVersion() {
  shutdown(socket_, SHUT_RDWR);  // The workers have copies of it, so closing is not enough.
  close(socket_);
  if (process_ < 0) return;
  if (!greeting_ || !pending_.empty()) kill(process_, SIGTERM);
  for (const Stopwatch waited; !has_ended(process_) && waited.seconds() < seconds_to_end;)
    usleep(5000);
  kill(process_, SIGKILL);
  waitpid(process_, nullptr, 0);
}

// That process has deadlines for its start and for each step, so this needs none of its own.
std::string EarlierVersion::receive() {
  pollfd watched{.fd = socket_, .events = POLLIN, .revents = 0};
  while (poll(&watched, 1, milliseconds_between_looks) <= 0 && !has_ended(process_)) {
    if (is_interrupted_()) throw Stopped();
  }
  if (auto message = wire::receive_if_there(socket_)) return std::move(*message);
  int status = 0;
  waitpid(std::exchange(process_, -1), &status, 0);
  if (is_interrupted_()) throw Stopped();
  throw EarlierVersionEnded(status);
}

const Greeting& EarlierVersion::greeting() {
  if (greeting_) return *greeting_;
  std::istringstream parts(receive());
  Greeting& said = greeting_.emplace();
  std::getline(parts, said.versions, '\0');
  for (std::string folder; std::getline(parts, folder, '\0');) said.folders.push_back(folder);
  return said;
}

void EarlierVersion::begin(const Program& program, const Worker& like, Worker::Options options) {
  if (process_ < 0) throw EnvironmentError("the process for the earlier version has ended");
  greeting();
  std::string request = request_for(program, like, options);
  if (request == pending_) return;
  if (!pending_.empty()) receive();
  wire::send(socket_, pending_ = std::move(request));
}

std::optional<Verdict> EarlierVersion::run(const Program& program, const Worker& like,
                                           Worker::Options options) {
  begin(program, like, options);
  const std::string reply = receive();
  pending_.clear();
  try {
    return wire::decode(reply);
  } catch (const LimitError&) {
    return std::nullopt;
  }
}

void serve_as_earlier_version(int socket, const Greeting& greeting, Workers& workers) {
  std::string said = greeting.versions + '\0';
  for (const std::string& folder : greeting.folders) said += folder + '\0';
  wire::send(socket, said);
  while (const auto request = wire::receive(socket)) {
    std::string reply;
    try {
      reply = wire::encode(answer(*request, workers));
    } catch (const Stopped&) {
      return;
    } catch (...) {
      reply = wire::encode_current_exception();
    }
    wire::send(socket, reply);
  }
}

}  // namespace hookproof
