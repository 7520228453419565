// The virtual accelerator's memory and streams. This file does not depend on LibTorch.
//
// A stream's results are not visible to another stream, or to the host, until the reader waits for
// them. Kernels really run at once, and vector clocks track who has waited. A stream that reads too
// early gets NaN and is reported, so a missing wait shows on every run, whatever the timing.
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
/// Stream 0 is the default. New streams reuse the other numbers in turn, like CUDA's stream pool.
inline constexpr std::size_t streams_per_device = 8;
/// Memory that is filled with this byte reads as NaN in every floating type.
inline constexpr int poison = 0xFF;

/// A stream, numbered across the devices.
using Queue = std::size_t;
/// For each queue, how much of its work is known to be finished.
using Clock = std::array<std::uint64_t, devices * streams_per_device>;

/// One allocation. Races are detected for a whole block, not for single bytes.
struct Block {
  std::vector<unsigned char> bytes;
  /// The queue that allocated the block. Once it is freed, that queue may reuse its memory.
  Queue owner = 0;
  Queue writer = 0;
  /// The writer's clock at the last write.
  Clock written{};
  /// The time at which each queue last used the block.
  Clock used{};
  /// The queues passed to record_stream. The memory is not reused until their work has finished.
  std::bitset<std::tuple_size_v<Clock>> recorded{};
};

struct Usage {
  std::size_t live = 0;
  std::size_t peak = 0;
};

/// Hold lock() during every use, because the backward pass runs in threads of its own.
class Timeline {
 public:
  static Timeline& instance();
  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() { return std::unique_lock(mutex_); }

  /// Returns a block filled with `poison`, which the caller must pass to free().
  Block* allocate(Queue queue, std::size_t bytes);
  void free(Block* block);
  Usage& usage(std::size_t device) { return usage_.at(device); }

  /// Starts an operation on the queue. Call read() and write() next, for the blocks that it uses.
  void submit(Queue queue);
  /// Returns false if the queue has not waited for the last write. The caller must then use NaN.
  bool read(Queue queue, Block& block);
  /// Call this after the kernel has run, because a race poisons the kernel's result.
  void write(Queue queue, Block& block);
  /// Runs `finish` once the host has waited for all the work that is now on the queue.
  void defer(Queue queue, std::function<void()> finish);

  /// Returns the queue's clock, which is what an event records.
  [[nodiscard]] Clock mark(Queue queue) const { return clocks_.at(queue); }
  void wait(Queue queue, const Clock& event);
  void wait_on_host(const Clock& event);
  /// Whether the event has completed. Pending work completes on the second poll, so loops end.
  bool poll(const Clock& event);

  /// Returns a description of the first race since the last call, or an empty string.
  std::string take_hazard() { return std::exchange(hazard_, {}); }

 private:
  /// Reports a race if `queue` has not waited for a use in `used`, and poisons what depends on it.
  void overtake(Queue queue, const Clock& used, const char* deed);

  std::recursive_mutex mutex_;
  std::array<Clock, std::tuple_size_v<Clock>> clocks_{};
  /// For each queue, the last uses of its freed blocks, which its next allocation may reuse.
  std::array<Clock, std::tuple_size_v<Clock>> freed_{};
  Clock host_{};
  Clock polled_{};
  std::vector<std::pair<Clock, std::function<void()>>> deferred_;
  std::unordered_set<Block*> blocks_;
  std::array<Usage, devices> usage_{};
  std::string hazard_;
};

}  // namespace hookproof::device
