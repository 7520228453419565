#include "properties/engine/worker/earlier_version.h"

#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/worker/wire.h"

namespace hookproof {
namespace {

template <class Stream, class MaybeConstGreeting>
void transfer(Stream& stream, MaybeConstGreeting& greeting) {
  stream.sequence(greeting.versions);
  stream.size_of(greeting.folders);
  for (auto& folder : greeting.folders) stream.sequence(folder);
}

std::string request_for(const Program& program, const Worker& like, Worker::Wait wait) {
  wire::Writer writer;
  writer.value(wait);
  writer.sequence(like.device());
  writer.sequence(format(program));
  return writer.bytes;
}

Verdict answer(std::string_view request, Workers& workers) {
  wire::Reader reader(request);
  Worker::Options options;
  std::string device;
  std::string text;
  reader.value(options.wait);
  reader.sequence(device);
  reader.sequence(text);
  Worker& worker = workers.on(device);
  const Program program = parse(text).program;
  if (!supports(worker.rules(), program)) throw LimitError("this version cannot run the program");
  return worker.run(program, options);
}

}  // namespace

EarlierVersion::EarlierVersion(std::vector<std::string> command, std::size_t jobs,
                               std::function<bool()> is_interrupted)
    : is_interrupted_(std::move(is_interrupted)),
      peer_("the process for the earlier version", std::move(command), jobs) {}

// That process has deadlines for its start and for each step, so this needs none of its own.
std::string EarlierVersion::receive() {
  try {
    do {
      if (auto message = peer_.receive()) return std::move(*message);
    } while (!is_interrupted_());
  } catch (const PeerEnded&) {
    if (!is_interrupted_()) throw;
  }
  throw Stopped();
}

// A reply begins with its request, because a job of an earlier search may have left one unread.
std::string EarlierVersion::await_reply() {
  std::string reply = receive();
  while (!reply.starts_with(pending_)) reply = receive();
  return reply.substr(std::exchange(pending_, "").size());
}

const Greeting& EarlierVersion::greeting() {
  if (greeting_) return *greeting_;
  const std::string message = receive();
  wire::Reader reader(message);
  transfer(reader, greeting_.emplace());
  return *greeting_;
}

void EarlierVersion::begin(const Program& program, const Worker& like, Worker::Wait wait) {
  std::string request = request_for(program, like, wait);
  if (request == pending_) return;
  if (!pending_.empty()) await_reply();
  pending_ = std::move(request);
  peer_.send(pending_);
}

void EarlierVersion::use_for_job(std::size_t job) {
  peer_.use_socket(job);
  if (job > 0) pending_.clear();  // It was job 0's.
}

std::optional<Verdict> EarlierVersion::run(const Program& program, const Worker& like,
                                           Worker::Wait wait) {
  begin(program, like, wait);
  try {
    return wire::decode(await_reply());
  } catch (const LimitError&) {
    return std::nullopt;
  }
}

void greet(int socket, const Greeting& greeting) {
  wire::Writer writer;
  transfer(writer, greeting);
  wire::send(socket, writer.bytes);
}

void serve_job(int socket, Workers& workers) {
  while (const auto request = wire::receive(socket)) {
    std::string reply;
    try {
      reply = wire::encode(answer(*request, workers));
    } catch (const Stopped&) {
      return;
    } catch (...) {
      reply = wire::encode_current_exception();
    }
    wire::send(socket, *request + reply);
  }
}

}  // namespace hookproof
