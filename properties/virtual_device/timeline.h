// The virtual accelerator's memory and streams, with no LibTorch in sight.
//
// Work is delayed for as long as a GPU could delay it: it is unfinished for everyone who has not
// waited for it. Kernels do run at once, and vector clocks say who may see their results. So a
// missing wait shows on every run, whatever the schedule would have been.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

namespace hookproof::device {

inline constexpr std::size_t devices = 2;
/// Stream 0 is the default. New ones take the others in turn, as CUDA's come from a pool.
inline constexpr std::size_t streams_per_device = 8;
/// NaN in every floating type.
inline constexpr int poison = 0xFF;

/// A stream, numbered across the devices.
using Queue = std::size_t;
/// For each queue, how much of its work is known to be finished.
using Clock = std::array<std::uint64_t, devices * streams_per_device>;

/// One allocation. Races are judged on the whole of it.
struct Block {
  std::vector<unsigned char> bytes;
  /// It goes back to this queue, whose next allocation may take it.
  Queue owner = 0;
  Queue writer = 0;
  /// The writer's clock at the last write.
  Clock written{};
  /// Each queue's last use.
  Clock used{};
  /// The queues that record_stream has named, for which reuse waits.
  std::bitset<std::tuple_size_v<Clock>> recorded{};
};

struct Usage {
  std::size_t live = 0;
  std::size_t peak = 0;
};

/// Hold lock() round every use. The backward pass runs in threads of its own.
class Timeline {
 public:
  static Timeline& instance();
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }

  /// The memory is poisoned.
  Block* allocate(Queue queue, std::size_t bytes);
  void free(Block* block);
  Usage& usage(std::size_t device) { return usage_.at(device); }

  /// Starts a piece of work, whose reads and writes follow.
  void submit(Queue queue);
  /// False if the block is not ready for that queue, which must then take it for poison.
  bool read(Queue queue, Block& block);
  /// Comes after the kernel has run, since it may poison the result.
  void write(Queue queue, Block& block);
  /// `finish` runs once the host has waited for the queue's work so far.
  void defer(Queue queue, std::function<void()> finish);

  /// What an event records.
  [[nodiscard]] Clock mark(Queue queue) const { return clocks_.at(queue); }
  void wait(Queue queue, const Clock& event);
  void wait_on_host(const Clock& event);
  /// Work is finished when it is asked about for the second time, so that polling ends.
  bool poll(const Clock& event);

  /// The first race since the last call, in words, or nothing.
  std::string take_hazard() { return std::exchange(hazard_, {}); }

 private:
  /// Poisons all that depends on work which `queue` overtakes, given each queue's last use.
  void overtake(Queue queue, const Clock& used, const char* deed);

  std::recursive_mutex mutex_;
  std::array<Clock, std::tuple_size_v<Clock>> clocks_{};
  /// For each queue, the last uses of the blocks that have gone back to it.
  std::array<Clock, std::tuple_size_v<Clock>> freed_{};
  Clock host_{};
  Clock polled_{};
  std::vector<std::pair<Clock, std::function<void()>>> deferred_;
  std::unordered_set<Block*> blocks_;
  std::array<Usage, devices> usage_{};
  std::string hazard_;
};

}  // namespace hookproof::device
