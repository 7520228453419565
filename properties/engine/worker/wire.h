// The messages between the engine's processes. Both ends are the same build, so plain structs
// travel as their bytes. This is not a stored format.
#pragma once

#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

#include "properties/engine/run/runner.h"

namespace hookproof::wire {

class Writer {
 public:
  template <class... T>
  void value(const T&... plain) {
    static_assert((std::is_trivially_copyable_v<T> && ...));
    (bytes.append(reinterpret_cast<const char*>(&plain), sizeof plain), ...);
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

  template <class... T>
  void value(T&... plain) {
    (take(&plain, sizeof plain), ...);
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
  stream.sequence(step.origin);
  stream.size_of(step.observations);
  for (auto& [kind, about, value] : step.observations) {
    for (auto* text : {&kind, &about, &value}) stream.sequence(*text);
  }
}

template <class Stream, class MaybeConstFailure>
void transfer_failure(Stream& stream, MaybeConstFailure& failure) {
  stream.value(failure.law, failure.symptom, failure.expected_event, failure.actual_event,
               failure.expected_count, failure.actual_count, failure.step);
  transfer_step(stream, failure.expected);
  transfer_step(stream, failure.actual);
  stream.sequence(failure.phrase);
}

/// send() returns false, and receive() returns nothing, once the other end has gone.
bool send(int socket, std::string_view message);
std::optional<std::string> receive(int socket);
/// Returns nothing at once if no message has begun to arrive.
std::optional<std::string> receive_if_there(int socket);

std::string encode(const Verdict& verdict);
/// Call inside a catch block.
std::string encode_current_exception();

/// Throws an encoded exception again, as LimitError or EnvironmentError.
Verdict decode(std::string_view message);

}  // namespace hookproof::wire
