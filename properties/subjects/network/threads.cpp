#include "properties/subjects/network/threads.h"

#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <ATen/ThreadLocalState.h>
#include <ATen/record_function.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <thread>

namespace hookproof {
namespace {

constexpr std::chrono::microseconds between_looks{300};
/// A thread that sleeps through so many looks in a row is waiting for the other one's lock.
constexpr int looks_at_a_blocked_thread = 4;

bool is_asleep(pid_t thread) {
  std::string status;
  std::getline(std::ifstream("/proc/self/task/" + std::to_string(thread) + "/stat"), status);
  return status.find(") S ") != std::string::npos;
}

class Turns {
 public:
  explicit Turns(c10::Device device)
      : generators_{at::globalContext().defaultGenerator(c10::kCPU),
                    at::globalContext().defaultGenerator(device)} {}

  /// Runs in the thread of side 0 or 1, and returns what the work has thrown.
  std::exception_ptr take(std::size_t own, const Overlapped& overlapped);

 private:
  struct Side {
    pid_t thread = 0;
    std::size_t operators = 0;
    bool is_waiting = true;
    bool is_done = false;
    /// The states of the generators, from when it gives way until it goes on.
    std::vector<at::Tensor> numbers{};
  };

  void begin_operator(std::size_t own, std::size_t last);
  /// These two require the lock.
  void give_way();
  void wait_for_turn(std::size_t own, std::unique_lock<std::mutex>& lock);

  std::array<at::Generator, 2> generators_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::array<Side, 2> sides_;
  std::size_t turn_ = 0;
};

std::exception_ptr Turns::take(std::size_t own, const Overlapped& overlapped) {
  // LibTorch's callbacks are plain functions. Operators that others call are not counted.
  thread_local std::function<void()> on_operator;
  thread_local int depth = 0;
  on_operator = [&] { begin_operator(own, overlapped.operators); };
  const auto enter = [](const at::RecordFunction&) -> std::unique_ptr<at::ObserverContext> {
    if (depth++ == 0) on_operator();
    return nullptr;
  };
  const auto leave = [](const at::RecordFunction&, at::ObserverContext*) { --depth; };

  std::unique_lock lock(mutex_);
  sides_.at(own).thread = gettid();
  wait_for_turn(own, lock);
  lock.unlock();
  std::exception_ptr thrown;
  const auto watch = at::addThreadLocalCallback(
      at::RecordFunctionCallback(enter, leave).scopes({at::RecordScope::FUNCTION}));
  try {
    overlapped.work();
  } catch (...) {
    thrown = std::current_exception();
  }
  at::removeCallback(watch);
  lock.lock();
  sides_.at(own).is_done = true;
  turn_ = 1 - own;
  changed_.notify_all();
  return thrown;
}

void Turns::begin_operator(std::size_t own, std::size_t last) {
  std::unique_lock lock(mutex_);
  if (++sides_.at(own).operators == last && turn_ == own && !sides_.at(1 - own).is_done) give_way();
  wait_for_turn(own, lock);
}

void Turns::give_way() {
  std::vector<at::Tensor>& numbers = sides_.at(turn_).numbers;
  if (numbers.empty()) numbers = {generators_[0].get_state(), generators_[1].get_state()};
  turn_ = 1 - turn_;
  changed_.notify_all();
}

void Turns::wait_for_turn(std::size_t own, std::unique_lock<std::mutex>& lock) {
  const Side& other = sides_.at(1 - own);
  std::size_t seen = other.operators;
  sides_.at(own).is_waiting = true;
  for (int looks = 0; !changed_.wait_for(lock, between_looks, [&] { return turn_ == own; });) {
    const bool is_still =
        std::exchange(seen, other.operators) == other.operators && !other.is_waiting;
    looks = is_still && is_asleep(other.thread) ? looks + 1 : 0;
    // When the other thread wakes, it stops at its next operator.
    if (looks == looks_at_a_blocked_thread) give_way();
  }
  sides_.at(own).is_waiting = false;
  const std::vector<at::Tensor> numbers = std::exchange(sides_.at(own).numbers, {});
  for (std::size_t i = 0; i < numbers.size(); ++i) generators_.at(i).set_state(numbers[i]);
}

}  // namespace

void overlap(const Overlapped& first, const Overlapped& second, c10::Device device) {
  Turns turns(device);
  const at::ThreadLocalState modes;
  std::array<std::exception_ptr, 2> thrown;
  const auto run = [&](std::size_t side, const Overlapped& overlapped) {
    const at::ThreadLocalStateGuard as_the_caller(modes);
    at::init_num_threads();
    thrown.at(side) = turns.take(side, overlapped);
  };
  {
    const std::jthread one(run, 0, first);
    const std::jthread other(run, 1, second);
  }
  for (const std::exception_ptr& error : thrown) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace hookproof
