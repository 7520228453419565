#include "properties/engine/worker/wire.h"

#include <sys/socket.h>

#include <cerrno>

namespace hookproof::wire {
namespace {

enum class Tag : char { passed, failed, over_limit, broken };

/// Writes or reads a verdict, depending on the stream. Its `failure` must already be set or empty.
template <class Stream, class MaybeConstVerdict>
void transfer(Stream& stream, MaybeConstVerdict& verdict) {
  stream.value(verdict.run_stats, verdict.known);
  stream.sequence(verdict.signals);
  stream.sequence(verdict.executed_lines);
  stream.size_of(verdict.refusals);
  for (auto& [step, reason] : verdict.refusals) {
    stream.value(step);
    stream.sequence(reason);
  }
  stream.size_of(verdict.trace);
  for (auto& step : verdict.trace) transfer_step(stream, step);
  if (verdict.failure) transfer_failure(stream, *verdict.failure);
}

std::string encode_error(Tag tag, std::string_view message) {
  Writer writer;
  writer.value(tag);
  writer.sequence(message);
  return writer.bytes;
}

bool receive_exactly(int socket, char* to, std::size_t size) {
  while (size > 0) {
    const ssize_t got = ::recv(socket, to, size, 0);
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) return false;
    to += got;
    size -= static_cast<std::size_t>(got);
  }
  return true;
}

}  // namespace

bool send(int socket, std::string_view message) {
  Writer framed;
  framed.sequence(message);
  for (std::string_view rest = framed.bytes; !rest.empty();) {
    const ssize_t sent = ::send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno == EINTR) continue;
    if (sent < 0) return false;
    rest.remove_prefix(static_cast<std::size_t>(sent));
  }
  return true;
}

std::optional<std::string> receive(int socket) {
  std::size_t size = 0;
  if (!receive_exactly(socket, reinterpret_cast<char*>(&size), sizeof size)) return std::nullopt;
  std::string message(size, '\0');
  if (!receive_exactly(socket, message.data(), size)) return std::nullopt;
  return message;
}

std::optional<std::string> receive_if_there(int socket) {
  char first = 0;
  return ::recv(socket, &first, 1, MSG_PEEK | MSG_DONTWAIT) > 0 ? receive(socket) : std::nullopt;
}

std::string encode(const Verdict& verdict) {
  Writer writer;
  writer.value(verdict.failure ? Tag::failed : Tag::passed);
  transfer(writer, verdict);
  return writer.bytes;
}

std::string encode_current_exception() {
  try {
    throw;
  } catch (const LimitError& error) {
    return encode_error(Tag::over_limit, error.what());
  } catch (const std::exception& error) {
    return encode_error(Tag::broken, error.what());
  } catch (...) {
    return encode_error(Tag::broken, "the subject threw an exception of unknown type");
  }
}

Verdict decode(std::string_view message) {
  Reader reader(message);
  Tag tag = Tag::broken;
  reader.value(tag);
  if (tag == Tag::over_limit || tag == Tag::broken) {
    std::string cause;
    reader.sequence(cause);
    if (tag == Tag::over_limit) throw LimitError(cause);
    throw EnvironmentError(cause);
  }
  Verdict verdict;
  if (tag == Tag::failed) verdict.failure.emplace();
  transfer(reader, verdict);
  return verdict;
}

}  // namespace hookproof::wire
