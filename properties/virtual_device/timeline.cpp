#include "timeline.h"

#include <algorithm>
#include <cstring>
#include <memory>

namespace hookproof::device {
namespace {

void join(Clock& into, const Clock& other) {
  for (Queue queue = 0; queue < into.size(); ++queue) {
    into[queue] = std::max(into[queue], other[queue]);
  }
}

bool includes(const Clock& later, const Clock& earlier) {
  return std::equal(later.begin(), later.end(), earlier.begin(), std::greater_equal());
}

void spoil(Block& block) { std::fill(block.bytes.begin(), block.bytes.end(), poison); }

/// Reports do not number side streams, because the numbers depend on what ran before.
std::string name_of(Queue queue) {
  return queue % streams_per_device == 0 ? "the default stream" : "a side stream";
}

}  // namespace

Timeline& Timeline::instance() {
  static auto* const timeline = new Timeline;  // Tensors may outlive static objects.
  return *timeline;
}

Block* Timeline::allocate(Queue queue, std::size_t bytes) {
  join(clocks_[queue], host_);
  overtake(queue, std::exchange(freed_[queue], {}), " took memory that was freed");
  auto block = std::make_unique<Block>(Block{std::vector<unsigned char>(bytes, poison), queue});
  blocks_.insert(block.get());
  Usage& counted = usage_[queue / streams_per_device];
  counted.live += bytes;
  counted.peak = std::max(counted.peak, counted.live);
  return block.release();
}

void Timeline::free(Block* block) {
  const std::unique_ptr<Block> owned(block);
  blocks_.erase(block);
  usage_[block->owner / streams_per_device].live -= block->bytes.size();
  for (Queue queue = 0; queue < clocks_.size(); ++queue) {
    if (block->recorded[queue]) block->used[queue] = 0;
  }
  join(freed_[block->owner], block->used);
}

void Timeline::submit(Queue queue) {
  join(clocks_[queue], host_);
  ++clocks_[queue][queue];
}

bool Timeline::read(Queue queue, Block& block) {
  block.used[queue] = clocks_[queue][queue];
  if (clocks_[queue][block.writer] >= block.written[block.writer]) return true;
  if (hazard_.empty()) {
    hazard_ =
        name_of(queue) + " read memory that " + name_of(block.writer) + " had not finished writing";
  }
  return false;
}

void Timeline::write(Queue queue, Block& block) {
  overtake(queue, block.used, " wrote to memory");
  block.writer = queue;
  block.written = clocks_[queue];
  block.used[queue] = clocks_[queue][queue];
}

void Timeline::overtake(Queue queue, const Clock& used, const char* deed) {
  for (Queue other = 0; other < used.size(); ++other) {
    if (used[other] <= clocks_[queue][other]) continue;
    if (hazard_.empty()) {
      hazard_ = name_of(queue) + deed + " while " + name_of(other) + " still had to use it";
    }
    // The host has not waited for that work, so it cannot have read these blocks yet.
    for (Block* block : blocks_) {
      if (block->written[other] >= used[other]) spoil(*block);
    }
  }
}

void Timeline::defer(Queue queue, std::function<void()> finish) {
  deferred_.emplace_back(clocks_[queue], std::move(finish));
}

void Timeline::wait(Queue queue, const Clock& event) { join(clocks_[queue], event); }

void Timeline::wait_on_host(const Clock& event) {
  join(host_, event);
  for (auto& [due, finish] : std::exchange(deferred_, {})) {
    if (includes(host_, due)) {
      finish();
    } else {
      deferred_.emplace_back(due, std::move(finish));
    }
  }
}

bool Timeline::poll(const Clock& event) {
  if (includes(polled_, event)) wait_on_host(event);
  join(polled_, event);
  return includes(host_, event);
}

}  // namespace hookproof::device
