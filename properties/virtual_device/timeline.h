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
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "region.h"

namespace hookproof::device {

inline constexpr std::size_t devices = 2;
/// Stream 0 is the default. New streams reuse the other numbers in turn, like CUDA's pool of 32.
inline constexpr std::size_t streams_per_device = 33;
/// Memory that is filled with this byte reads as NaN in every floating type.
inline constexpr unsigned char poison = 0xFF;

/// A stream, numbered across the devices.
using Queue = std::size_t;
/// For each queue, how much of its work is known to be finished.
using Clock = std::array<std::uint64_t, devices * streams_per_device>;

/// One operation on a queue.
struct Moment {
  Queue queue = 0;
  std::uint64_t time = 0;
};

/// Reports do not number side streams, because the numbers depend on what ran before.
std::string name_of(Queue queue);

/// One allocation.
struct Block {
  struct Access {
    Moment when;
    bool writes = false;
    Region region;
  };

  std::vector<unsigned char> bytes;
  /// The queue that allocated the block. Once it is freed, that queue may reuse its memory.
  Queue owner = 0;
  /// The writer's clock at the last write.
  Clock written{};
  /// The accesses that a later one may race with.
  std::vector<Access> accesses{};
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

  /// Returns the memory of a new block, filled with `poison`. The caller must pass it to free().
  void* allocate(Queue queue, std::size_t bytes);
  void free(const void* data);
  /// Returns the block whose memory begins there, or null.
  Block* block_at(const void* data);
  Usage& usage(std::size_t device) { return usage_.at(device); }

  /// Starts an operation on the queue. Call read() and write() next, for the blocks that it uses.
  void submit(Queue queue);
  /// Returns false if the queue has not waited for a write there. The caller must then use NaN.
  bool read(Queue queue, Block& block, const Region& region);
  /// Call this after the kernel has run, because a race poisons the kernel's result.
  void write(Queue queue, Block& block, const Region& region);

  /// Returns the queue's latest operation.
  [[nodiscard]] Moment now(Queue queue) const { return {queue, clocks_.at(queue)[queue]}; }
  [[nodiscard]] bool has_waited(Queue queue, Moment other) const {
    return clocks_.at(queue)[other.queue] >= other.time;
  }
  [[nodiscard]] bool host_has_waited(Moment other) const {
    return host_.at(other.queue) >= other.time;
  }
  /// `listener` runs each time that the host has waited for something.
  void after_each_wait(void (*listener)()) { listener_ = listener; }

  /// Returns the queue's clock, which is what an event records.
  [[nodiscard]] Clock mark(Queue queue) const { return clocks_.at(queue); }
  void wait(Queue queue, const Clock& event);
  void wait_on_host(const Clock& event);
  /// Whether the event has completed. Pending work completes on the second poll, so loops end.
  bool poll(const Clock& event);

  void report(std::string race);
  /// Returns a description of the first race since the last call, or an empty string.
  std::string take_hazard() { return std::exchange(hazard_, {}); }

 private:
  /// Reports that `queue` has not waited for a use, and poisons what depends on that use.
  void overtake(Queue queue, Moment used, const char* deed);
  void note(Block& block, Block::Access access);

  std::recursive_mutex mutex_;
  std::array<Clock, std::tuple_size_v<Clock>> clocks_{};
  /// For each queue, the last uses of its freed blocks, which its next allocation may reuse.
  std::array<Clock, std::tuple_size_v<Clock>> freed_{};
  Clock host_{};
  Clock polled_{};
  void (*listener_)() = nullptr;
  std::unordered_map<const void*, Block> blocks_;
  std::array<Usage, devices> usage_{};
  std::string hazard_;
};

}  // namespace hookproof::device
