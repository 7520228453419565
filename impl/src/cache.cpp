#include "hookchain/cache.h"

#include <torch/nn/module.h>

#include <array>
#include <optional>
#include <stdexcept>

#include "tensors.h"
#include "weight.h"

namespace hookchain {
namespace {

using at::Tensor;
using detail::TensorPair;

/// The main stream, and the second if there is one.
using Streams = std::array<Tensor, 2>;

struct Memory {
  /// The first block's residual and outputs from the last call in which the later blocks ran.
  Tensor residual;
  Streams head;
  /// What the later blocks added to `head` in that call, on the devices of `head`. Undefined unless
  /// they all finished.
  Streams tail;
  /// Where the last block left its outputs in that call.
  std::array<std::optional<at::Device>, 2> last_devices{};
  bool skips = false;
  /// The number of changes to the weights before that call.
  std::uint64_t changes = 0;
};

/// Counts the changes that are made between calls. A kernel that asks for a writable pointer only
/// to read would look like one too, so whatever happens while the blocks run is passed over.
struct Changes {
  std::uint64_t look(bool counts) {
    std::uint64_t sum = 0;
    for (const auto& weight : weights) sum += weight->edition();
    if (editions.exchange(sum) != sum && counts) ++count;
    return count;
  }

  detail::Weights weights;
  std::atomic<std::uint64_t> editions = 0;
  std::atomic<std::uint64_t> count = 0;
};

/// A cached tensor must not keep a graph, which a backward pass may have freed by the next call.
Streams detached(Streams streams) {
  for (Tensor& stream : streams) stream = stream.defined() ? stream.detach() : stream;
  return streams;
}

class BlockCache : public AroundHook {
 public:
  enum class Position : std::uint8_t { head, middle, tail };

  // Every block's hook manages the state, so that it works even if the others are removed.
  BlockCache(Position position, std::shared_ptr<State<Memory>> state,
             FirstBlockCacheOptions options, std::shared_ptr<Changes> changes)
      : position_(position),
        state_(manage(std::move(state))),
        options_(options),
        changes_(std::move(changes)) {}

  void around(Call& call, const Inner& inner) override {
    const auto memory = state_->get();
    if (position_ == Position::head) return lead(call, inner, *memory);
    if (memory->skips) {
      memory->skips = position_ != Position::tail;  // The head may be gone by the next call.
      return skip(call, *memory);
    }
    inner();
    if (position_ != Position::tail || !memory->head[0].defined()) return;
    remember_tail(detached(taken(call)), *memory);
    changes_->look(/*counts=*/false);
  }

  void print(std::ostream& stream) const override {
    stream << "first_block_cache(threshold=" << options_.threshold << ")";
  }

 private:
  static Streams combine(Streams streams, const Streams& others, int sign) {
    for (std::size_t i = 0; i < streams.size(); ++i) {
      if (streams[i].defined() && others[i].defined()) streams[i] = streams[i].add(others[i], sign);
    }
    return streams;
  }

  /// The blocks may be on several devices, and the first one is the one that adds the tail.
  static void remember_tail(Streams last, Memory& memory) {
    for (std::size_t i = 0; i < last.size(); ++i) {
      if (!last[i].defined() || !memory.head[i].defined()) continue;
      memory.last_devices[i] = last[i].device();
      last[i] = last[i].to(memory.head[i].device());
    }
    memory.tail = combine(last, memory.head, -1);
  }

  /// What follows the blocks finds the outputs on the same devices as when they run.
  void skip(Call& call, const Memory& memory) const {
    Streams streams{call.arg(0), call.returns<TensorPair>() ? call.arg(1) : Tensor()};
    for (std::size_t i = 0; position_ == Position::tail && i < streams.size(); ++i) {
      if (const auto device = memory.last_devices[i]; device && streams[i].defined())
        streams[i] = streams[i].to(*device);
    }
    give(call, streams);
  }

  void lead(Call& call, const Inner& inner, Memory& memory) const {
    // The input and the outputs are cloned, because a block may work in place.
    const Tensor input = call.arg().detach().clone();
    const std::uint64_t changes = changes_->look(/*counts=*/true);
    inner();
    changes_->look(/*counts=*/false);
    Streams output = taken(call);
    // A hook further in may have moved the arguments.
    const Tensor residual = output[0].detach() - input.to(output[0].device());
    memory.skips = changes == memory.changes && can_skip(memory, output, residual);
    if (memory.skips) return give(call, combine(output, memory.tail, 1));
    for (Tensor& stream : output) stream = stream.defined() ? stream.detach().clone() : stream;
    memory = {.residual = residual, .head = output, .tail = {}, .changes = changes};
  }

  [[nodiscard]] bool can_skip(const Memory& memory, const Streams& output,
                              const Tensor& residual) const {
    const auto alike = [](const Tensor& a, const Tensor& b) {
      if (!a.defined() || !b.defined()) return a.defined() == b.defined();
      return a.sizes() == b.sizes() && a.device() == b.device() && a.dtype() == b.dtype();
    };
    if (!std::equal(output.begin(), output.end(), memory.tail.begin(), alike)) return false;
    const Tensor change = (residual - memory.residual).abs().mean() / memory.residual.abs().mean();
    return !(change.item<double>() > options_.threshold);  // NaN, as from 0/0, skips.
  }

  [[nodiscard]] Streams taken(Call& call) const {
    const auto* two = call.try_output<TensorPair>();
    if (!two) return {call.output()};
    const auto& [first, second] = *two;
    return options_.main_output == 0 ? Streams{first, second} : Streams{second, first};
  }

  void give(Call& call, const Streams& streams) const {
    if (!call.returns<TensorPair>()) return call.set_output(streams[0]);
    call.set_output(TensorPair(streams[options_.main_output], streams[1 - options_.main_output]));
  }

  Position position_;
  std::shared_ptr<State<Memory>> state_;
  FirstBlockCacheOptions options_;
  std::shared_ptr<Changes> changes_;
};

}  // namespace

Handle first_block_cache(const Selection& blocks, FirstBlockCacheOptions options) {
  if (blocks.size() < 2) throw std::invalid_argument("hookchain: a cache needs two blocks or more");
  if (options.main_output > 1) throw std::invalid_argument("hookchain: main_output is 0 or 1");
  const auto state = std::make_shared<State<Memory>>();
  const auto changes = std::make_shared<Changes>();
  for (const auto& block : blocks) {
    for (const auto& tensors :
         {block.hooks->module().parameters(), block.hooks->module().buffers()})
      std::ranges::transform(tensors, std::back_inserter(changes->weights), detail::Weight::of);
  }
  std::size_t made = 0;
  return blocks.add("cache", [&](const std::string&) {
    using enum BlockCache::Position;
    ++made;
    const auto position = made == 1 ? head : made == blocks.size() ? tail : middle;
    return std::make_shared<BlockCache>(position, state, options, changes);
  });
}

}  // namespace hookchain
