#include "hookchain/weights.h"

#include <c10/core/GradMode.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <algorithm>
#include <mutex>
#include <stdexcept>
#include <unordered_set>

#include "directory.h"
#include "tensors.h"
#include "weight.h"

namespace hookchain {
namespace {

using detail::Lease;
using detail::Needs;
using detail::Weight;
using detail::Weights;
using torch::nn::Module;
/// The weights that one hook manages.
using Share = std::shared_ptr<const Weights>;

/// Decides which groups of weights are on the device as a call goes through a model.
///
/// Thread-safe. Calls from several threads make it predict badly, which costs only time and memory.
class Schedule {
 public:
  using Group = std::vector<std::weak_ptr<const Weights>>;
  /// The group that is held throughout a call of the model.
  static constexpr std::size_t root = 0;

  /// If `stream` is set, the next group is prefetched on it.
  Schedule(std::vector<Group> groups, at::Device device, std::optional<c10::Stream> stream)
      : groups_(std::move(groups)), device_(device), stream_(stream), next_(groups_.size()) {}

  /// Keeps the group on the device until the lease ends or, if `more_follow`, until another group
  /// is entered. Outside a call of the root, no group outlasts its lease and none is prefetched.
  Lease enter(std::size_t group, bool more_follow) {
    Lease lease;  // It takes the lock as it ends, so it must outlive this hold on the lock.
    const std::lock_guard lock(mutex_);
    // Release the groups that turned out not to be needed before loading another.
    if (lingering_.group != group) lingering_ = {};
    if (ahead_.group != group && ahead_.group != next_[group]) ahead_ = {};
    lease = hold(group, std::nullopt);
    lingering_ = {};
    if (ahead_.group == group) ahead_ = {};

    if (group == root) {
      if (root_calls_++ == 0) latest_ = root;
      lease.add([this] {
        const std::lock_guard ending(mutex_);
        if (--root_calls_ > 0) return;
        lingering_ = {};
        ahead_ = {};
      });
    }
    if (root_calls_ == 0) return lease;
    if (latest_ != group) next_[latest_] = group;
    latest_ = group;
    if (const auto next = next_[group]; stream_ && next && ahead_.group != next) {
      ahead_ = {next, hold(*next, stream_)};
    }
    if (!more_follow) return lease;
    lease.add([this, group] {
      const std::lock_guard ending(mutex_);
      if (root_calls_ > 0) lingering_ = {group, hold(group, std::nullopt)};
    });
    return lease;
  }

 private:
  struct Held {
    std::optional<std::size_t> group;
    Lease lease;
  };

  Lease hold(std::size_t group, std::optional<c10::Stream> stream) {
    Lease lease;
    for (const auto& member : groups_[group]) {
      const auto weights = member.lock();
      if (!weights) continue;
      for (const auto& weight : *weights) weight->hold(lease, device_, stream);
    }
    return lease;
  }

  std::mutex mutex_;
  std::vector<Group> groups_;
  at::Device device_;
  std::optional<c10::Stream> stream_;
  /// For each group, the one that was entered after it last time.
  std::vector<std::optional<std::size_t>> next_;
  std::size_t latest_ = root;
  std::size_t root_calls_ = 0;
  Held lingering_;
  Held ahead_;
};

/// The shares of the hooks that were added together. A to() of the model moves them all, and the
/// next call may never reach some. So the first hook to notice puts back the others' weights too.
class Kin {
 public:
  explicit Kin(const std::vector<Share>& shares)
      : shares_(shares.begin(), shares.end()), moves_(shares.size()) {}

  void look_at(std::size_t index) {
    if (count_moves(index, /*puts_back=*/false) == moves_[index]) return;
    for (std::size_t i = 0; i < shares_.size(); ++i) moves_[i] = count_moves(i, /*puts_back=*/true);
  }

 private:
  [[nodiscard]] std::uint64_t count_moves(std::size_t index, bool puts_back) const {
    const Share share = shares_[index].lock();
    if (!share) return 0;
    if (puts_back) std::ranges::for_each(*share, &Weight::put_back);
    std::uint64_t sum = 0;
    for (const auto& weight : *share) sum += weight->moves();
    return sum;
  }

  Schedule::Group shares_;
  std::vector<std::atomic<std::uint64_t>> moves_;
};

/// Normalises a device, so that `cuda` and `cuda:0` are equal if 0 is the current device.
at::Device canonical(at::Device device) {
  if (device.is_cpu()) return at::kCPU;
  return device.has_index() ? device : c10::impl::VirtualGuardImpl(device.type()).getDevice();
}

/// Returns one share for each module. A module that is not selected, and has no hook called `name`,
/// belongs to the shares above it. All weights are found before any hook moves one, while tied
/// tensors still share their memory.
std::vector<Share> shares_of(const Selection& modules, const char* name, bool with_buffers) {
  std::unordered_set<const Module*> selected;
  for (const auto& item : modules) selected.insert(&item.hooks->module());
  const auto answers_for_itself = [&](const Module* module) {
    const auto hooks = detail::registries().find(module);
    return selected.contains(module) || (hooks && hooks->find(name));
  };
  std::vector<Share> shares;
  for (const auto& item : modules) {
    Weights weights;
    std::unordered_set<const Module*> seen;
    const auto gather = [&](const auto& self, const Module& module) -> void {
      std::vector<at::Tensor> tensors = module.parameters(/*recurse=*/false);
      if (with_buffers) std::ranges::copy(module.buffers(false), std::back_inserter(tensors));
      for (const at::Tensor& tensor : tensors) weights.push_back(Weight::of(tensor));
      for (const auto& child : module.children()) {
        if (child && !answers_for_itself(child.get()) && seen.insert(child.get()).second)
          self(self, *child);
      }
    };
    gather(gather, item.hooks->module());
    shares.push_back(std::make_shared<const Weights>(std::move(weights)));
  }
  return shares;
}

/// Holds one lease on its weights from attach to detach, and another during each call.
class LeasingHook : public AroundHook {
 public:
  explicit LeasingHook(const Needs& needs) : needs_(needs) {}
  [[nodiscard]] const Needs& needs() const { return needs_; }
  void take_charge_of(Share share, std::function<void()> tell_kin) {
    share_ = std::move(share);
    tell_kin_ = std::move(tell_kin);
  }

  void attach(Module& /*module*/) override {
    TORCH_CHECK(share_, "hookchain: a hook that places or casts weights cannot be added again");
    Lease claims;
    for (const auto& weight : *share_) weight->claim(claims, needs_);
    claims_ = std::move(claims);
  }
  void detach(Module& /*module*/) noexcept override {
    claims_ = {};
    share_.reset();
  }

  void around(Call& call, const Inner& inner) override {
    Lease lease;
    prepare(*share_, lease, call);
    tell_kin_();
    const auto packing = c10::GradMode::is_enabled() ? pack_weights() : nullptr;
    inner();
    for (at::Tensor* output : detail::output_tensors(call)) {
      for (const auto& weight : *share_) weight->release_into(*output);
    }
    lease.end();  // If a write cannot be taken back to its weight, the caller must hear of it.
  }

 private:
  virtual void prepare(const Weights& weights, Lease& lease, Call& call) = 0;

  /// The backward pass fetches each weight again, so the graph keeps none on the device.
  std::shared_ptr<void> pack_weights() {
    const auto pack = [this](const at::Tensor& saved) {
      for (const auto& weight : *share_) {
        if (Unpack unpack = weight->pack(saved)) return unpack;
      }
      return Unpack();
    };
    return detail::open_pack_scope(pack, /*packs_all=*/false);
  }

  Share share_;
  std::function<void()> tell_kin_;
  Needs needs_;
  Lease claims_;
};

/// A module's place among the groups of offload_groups().
struct Membership {
  std::shared_ptr<Schedule> schedule{};
  std::size_t group = 0;
  bool more_follow = false;
};

class Placement final : public LeasingHook {
 public:
  Placement(at::Device device, bool offloads, Membership member = {})
      : LeasingHook(offloads ? Needs{.is_offloaded = true, .is_pinned = !device.is_cpu()}
                             : Needs{.residence = device}),
        device_(device),
        member_(std::move(member)) {}

  void print(std::ostream& stream) const override {
    stream << (needs().is_offloaded ? "offloaded from " : "resident on ") << device_;
    if (member_.schedule) stream << ", in group " << member_.group;
  }

 private:
  void prepare(const Weights& weights, Lease& lease, Call& call) override {
    if (member_.schedule) lease = member_.schedule->enter(member_.group, member_.more_follow);
    for (const auto& weight : weights) weight->use(lease, device_);
    for (at::Tensor* argument : detail::argument_tensors(call)) *argument = argument->to(device_);
  }

  at::Device device_;
  Membership member_;
};

class Cast final : public LeasingHook {
 public:
  explicit Cast(at::ScalarType storage) : LeasingHook({.cast = storage}), storage_(storage) {}

  void print(std::ostream& stream) const override { stream << "stored as " << storage_; }

 private:
  void prepare(const Weights& weights, Lease& lease, Call& call) override {
    const auto arguments = detail::argument_tensors(call);
    std::optional<bool> are_on_host;
    if (!arguments.empty()) are_on_host = std::ranges::all_of(arguments, &at::Tensor::is_cpu);
    for (const auto& weight : weights) weight->widen(lease, are_on_host);
  }

  at::ScalarType storage_;
};

/// `make` takes a module's index.
template <class Make>
Handle add_to_each(const Selection& modules, const char* name, const std::vector<Share>& shares,
                   const Make& make) {
  const auto kin = std::make_shared<Kin>(shares);
  std::size_t next = 0;
  return modules.add(name, [&](const std::string&) -> std::shared_ptr<Hook> {
    const std::size_t index = next++;
    const std::shared_ptr<LeasingHook> hook = make(index);
    hook->take_charge_of(shares[index], [kin, index] { kin->look_at(index); });
    return hook;
  });
}

}  // namespace

Handle align_devices(const Selection& modules, at::Device device, AlignOptions options) {
  device = canonical(device);
  return add_to_each(
      modules, "align", shares_of(modules, "align", /*with_buffers=*/true),
      [&](std::size_t) { return std::make_shared<Placement>(device, options.offload); });
}

Handle offload_groups(Registry& root, const Selection& members, at::Device device,
                      GroupOptions options) {
  if (options.size == 0) throw std::invalid_argument("hookchain: a group needs a size above 0");
  std::vector<Selection::Item> items{{"", root.shared_from_this()}};
  std::copy_if(members.begin(), members.end(), std::back_inserter(items),
               [&](const auto& item) { return item.hooks.get() != &root; });
  const Selection modules(std::move(items));
  const std::vector<Share> shares = shares_of(modules, "offload", /*with_buffers=*/true);

  const auto group_of = [&](std::size_t index) {
    return index == 0 ? Schedule::root : 1 + (index - 1) / options.size;
  };
  std::vector<Schedule::Group> groups(group_of(shares.size() - 1) + 1);
  for (std::size_t i = 0; i < shares.size(); ++i) groups[group_of(i)].push_back(shares[i]);
  device = canonical(device);
  std::optional<c10::Stream> stream;
  if (options.prefetch && !device.is_cpu()) {
    stream = c10::impl::VirtualGuardImpl(device.type()).getNewStream(device);
  }
  const auto schedule = std::make_shared<Schedule>(std::move(groups), device, stream);
  return add_to_each(modules, "offload", shares, [&](std::size_t index) {
    const bool more_follow = index + 1 < shares.size() && group_of(index + 1) == group_of(index);
    return std::make_shared<Placement>(device, /*offloads=*/true,
                                       Membership{schedule, group_of(index), more_follow});
  });
}

Handle cast_layers(const Selection& modules, at::ScalarType storage, CastOptions options) {
  if (!at::isFloatingType(storage)) {
    throw std::invalid_argument(std::string("hookchain: weights cannot be stored as ") +
                                c10::toString(storage));
  }
  const std::vector<Share> shares = shares_of(modules, "cast", /*with_buffers=*/false);
  Handle hooks = add_to_each(modules, "cast", shares,
                             [&](std::size_t) { return std::make_shared<Cast>(storage); });
  if (options.keep_exact) return hooks;
  for (const Share& share : shares) {
    for (const auto& weight : *share) weight->round();
  }
  return hooks;
}

}  // namespace hookchain
