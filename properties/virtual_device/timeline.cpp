#include "timeline.h"

#include <algorithm>
#include <functional>

namespace hookproof::device {
namespace {

/// A block forgets its oldest accesses beyond these, so that filling it row by row stays fast.
constexpr std::size_t max_accesses = 64;

void join(Clock& into, const Clock& other) {
  for (Queue queue = 0; queue < into.size(); ++queue) {
    into[queue] = std::max(into[queue], other[queue]);
  }
}

bool includes(const Clock& later, const Clock& earlier) {
  return std::equal(later.begin(), later.end(), earlier.begin(), std::greater_equal());
}

}  // namespace

std::string name_of(Queue queue) {
  return queue % streams_per_device == 0 ? "the default stream" : "a side stream";
}

Timeline& Timeline::instance() {
  static auto* const timeline = new Timeline;  // Tensors may outlive static objects.
  return *timeline;
}

void* Timeline::allocate(Queue queue, std::size_t bytes) {
  join(clocks_[queue], host_);
  for (Queue other = 0; other < clocks_.size(); ++other) {
    const Moment used{other, std::exchange(freed_[queue][other], 0)};
    if (!has_waited(queue, used)) overtake(queue, used, " took memory that was freed");
  }
  Block block{std::vector<unsigned char>(bytes, poison), queue};
  void* data = block.bytes.data();
  blocks_.emplace(data, std::move(block));
  Usage& counted = usage_[queue / streams_per_device];
  counted.live += bytes;
  counted.peak = std::max(counted.peak, counted.live);
  return data;
}

void Timeline::free(const void* data) {
  const Block& block = blocks_.at(data);
  usage_[block.owner / streams_per_device].live -= block.bytes.size();
  for (const Block::Access& access : block.accesses) {
    std::uint64_t& latest = freed_[block.owner][access.when.queue];
    if (!block.recorded[access.when.queue]) latest = std::max(latest, access.when.time);
  }
  blocks_.erase(data);
}

Block* Timeline::block_at(const void* data) {
  const auto found = blocks_.find(data);
  return found == blocks_.end() ? nullptr : &found->second;
}

void Timeline::submit(Queue queue) {
  join(clocks_[queue], host_);
  ++clocks_[queue][queue];
}

bool Timeline::read(Queue queue, Block& block, const Region& region) {
  const auto early = std::ranges::find_if(block.accesses, [&](const Block::Access& other) {
    return other.writes && !has_waited(queue, other.when) && region.overlaps(other.region);
  });
  const bool is_ready = early == block.accesses.end();
  if (!is_ready) {
    report(name_of(queue) + " read memory that " + name_of(early->when.queue) +
           " had not finished writing");
  }
  note(block, {now(queue), false, region});
  return is_ready;
}

void Timeline::write(Queue queue, Block& block, const Region& region) {
  for (const Block::Access& other : block.accesses) {
    if (!has_waited(queue, other.when) && region.overlaps(other.region))
      overtake(queue, other.when, " wrote to memory");
  }
  block.written = clocks_[queue];
  note(block, {now(queue), true, region});
}

void Timeline::note(Block& block, Block::Access access) {
  std::erase_if(block.accesses, [&](const Block::Access& older) {
    return host_has_waited(older.when) ||
           ((access.writes || !older.writes) && has_waited(access.when.queue, older.when) &&
            (access.writes || older.when.queue == access.when.queue) &&
            access.region.covers(older.region));
  });
  if (block.accesses.size() == max_accesses) block.accesses.erase(block.accesses.begin());
  block.accesses.push_back(std::move(access));
}

void Timeline::overtake(Queue queue, Moment used, const char* deed) {
  report(name_of(queue) + deed + " while " + name_of(used.queue) + " still had to use it");
  // The host has not waited for that work, so it cannot have read these blocks yet.
  for (auto& [data, block] : blocks_) {
    if (block.written[used.queue] >= used.time) std::ranges::fill(block.bytes, poison);
  }
}

void Timeline::report(std::string race) {
  if (hazard_.empty()) hazard_ = std::move(race);
}

void Timeline::wait(Queue queue, const Clock& event) { join(clocks_[queue], event); }

void Timeline::wait_on_host(const Clock& event) {
  join(host_, event);
  if (listener_) listener_();
}

bool Timeline::poll(const Clock& event) {
  if (includes(polled_, event)) wait_on_host(event);
  join(polled_, event);
  return includes(host_, event);
}

}  // namespace hookproof::device
