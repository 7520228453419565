// A pass is a coroutine that offers candidates of one kind. `co_yield candidate` returns whether
// the candidate was accepted.
#pragma once

#include <algorithm>
#include <coroutine>
#include <utility>

#include "model/program/network.h"
#include "model/program/program.h"

namespace hookproof {

class Pass {
 public:
  // NOLINTBEGIN(readability-identifier-naming, readability-convert-member-functions-to-static)
  struct promise_type {
    struct Answer : std::suspend_always {
      const bool* accepted;
      bool await_resume() const {  // NOLINT(modernize-use-nodiscard): most passes ignore it.
        return *accepted;
      }
    };
    Answer yield_value(Program offered) {
      candidate = std::move(offered);
      accepted = false;
      return {{}, &accepted};
    }
    Pass get_return_object() { return Pass(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { throw; }

    Program candidate;
    bool accepted = false;
  };
  // NOLINTEND(readability-identifier-naming, readability-convert-member-functions-to-static)

  Pass() = default;
  Pass(Pass&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Pass& operator=(Pass other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Pass() {
    if (handle_) handle_.destroy();
  }

  /// Runs the pass up to its next candidate. Returns null once the pass has ended.
  const Program* next() {
    if (handle_ && !handle_.done()) handle_.resume();
    return handle_ && !handle_.done() ? &handle_.promise().candidate : nullptr;
  }
  /// Takes the latest candidate, and has the pass's `co_yield` return true.
  Program accept() {
    handle_.promise().accepted = true;
    return std::move(handle_.promise().candidate);
  }

 private:
  using Handle = std::coroutine_handle<promise_type>;
  explicit Pass(Handle handle) : handle_(handle) {}

  Handle handle_;
};

/// Goes through the halves of a list, then its quarters, and so on down to single items, each time
/// from the back. The caller may remove the present run, [first, end), before it asks for the next.
struct Runs {
  std::size_t first = 0;
  std::size_t end = 0;
  std::optional<std::size_t> length{};

  /// `size` is the list's present size. Returns false when there is no further run.
  bool next(std::size_t size) {
    for (; first == 0; first = size) {
      if (size == 0 || length == 1) return false;
      length = (length.value_or(size) + 1) / 2;
    }
    end = first;
    first -= std::min(length.value_or(1), first);
    return true;
  }
};

/// What the passes see. `best` changes whenever one of their candidates is accepted.
struct ShrinkState {
  Program best;
  const NetworkInfo* network = nullptr;
  /// A pass sets this before it offers a change that is unlikely to allow another one, such as a
  /// renaming. Accepting that change then starts no further round of passes.
  bool is_cosmetic = false;
};

/// The passes, in groups from the cheapest to the costliest. A group runs only when the groups
/// before it have nothing more to gain.
using PassGroup = std::vector<Pass (*)(ShrinkState&)>;
const std::vector<PassGroup>& pass_groups();

}  // namespace hookproof
