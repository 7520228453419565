#include "properties/engine/worker/wire.h"

#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <type_traits>

namespace hookproof::wire {
namespace {

enum class Tag : char { passed, failed, over_limit, broken };

class Writer {
 public:
  template <class T>
  void value(const T& plain) {
    static_assert(std::is_trivially_copyable_v<T>);
    bytes.append(reinterpret_cast<const char*>(&plain), sizeof plain);
  }
  template <class Sequence>
  void size_of(const Sequence& items) {
    value(items.size());
  }
  template <class Sequence>
  void sequence(const Sequence& items) {
    size_of(items);
    bytes.append(reinterpret_cast<const char*>(items.data()), items.size() * sizeof items[0]);
  }
  std::string bytes;
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : bytes_(bytes) {}

  template <class T>
  void value(T& plain) {
    take(&plain, sizeof plain);
  }
  template <class Sequence>
  void size_of(Sequence& items) {
    std::size_t size = 0;
    value(size);
    items.resize(size);
  }
  template <class Sequence>
  void sequence(Sequence& items) {
    size_of(items);
    if (!items.empty()) take(items.data(), items.size() * sizeof items[0]);
  }

 private:
  void take(void* to, std::size_t size) {
    if (size > bytes_.size()) throw EnvironmentError("the worker sent a damaged message");
    std::memcpy(to, bytes_.data(), size);
    bytes_.remove_prefix(size);
  }
  std::string_view bytes_;
};

template <class Stream, class MaybeConstStep>
void transfer_step(Stream& stream, MaybeConstStep& step) {
  stream.sequence(step.events);
  stream.value(step.outcome);
  stream.sequence(step.message);
  stream.size_of(step.observations);
  for (auto& [kind, about, value] : step.observations) {
    for (auto* text : {&kind, &about, &value}) stream.sequence(*text);
  }
}

/// Writes or reads a verdict, depending on the stream. Its `failure` must already be set or empty.
template <class Stream, class MaybeConstVerdict>
void transfer(Stream& stream, MaybeConstVerdict& verdict) {
  const auto values = [&](auto&... each) { (stream.value(each), ...); };
  values(verdict.run_stats, verdict.known);
  stream.sequence(verdict.signals);
  stream.sequence(verdict.executed_lines);
  stream.size_of(verdict.trace);
  for (auto& step : verdict.trace) transfer_step(stream, step);
  if (!verdict.failure) return;
  auto& failure = *verdict.failure;
  values(failure.law, failure.symptom, failure.expected_event, failure.actual_event,
         failure.expected_count, failure.actual_count, failure.step);
  transfer_step(stream, failure.expected);
  transfer_step(stream, failure.actual);
  stream.sequence(failure.phrase);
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
