#include "hookchain/weights.h"

#include <c10/core/impl/VirtualGuardImpl.h>

#include <stdexcept>
#include <unordered_map>
#include <unordered_set>

#include "directory.h"
#include "module_access.h"
#include "schedule.h"
#include "tensors.h"

namespace hookchain {
namespace {

using detail::Lease;
using detail::Schedule;
using detail::Tables;
using detail::Weight;
using torch::nn::Module;

/// The weights that one selected module's hook manages.
struct Share {
  std::vector<std::shared_ptr<Weight>> parameters;
  std::vector<std::shared_ptr<Weight>> buffers;

  template <class Visit>
  void for_each(const Visit& visit) const {
    for (const auto& parameter : parameters) visit(*parameter, false);
    for (const auto& buffer : buffers) visit(*buffer, true);
  }
};

/// Finds all weights before any hook moves one, while tied tensors still share their memory.
std::vector<Share> shares_of(const Selection& modules, const char* name) {
  std::unordered_set<const Module*> selected;
  for (const auto& item : modules) selected.insert(&item.hooks->module());
  const auto answers_for_itself = [&](const Module* module) {
    const auto hooks = detail::Directory::instance().find(module);
    return selected.contains(module) || (hooks && hooks->find(name));
  };
  std::unordered_map<const c10::StorageImpl*, std::vector<std::shared_ptr<Weight>>> by_memory;
  const auto take = [&](const auto& tensors, std::vector<std::shared_ptr<Weight>>& weights) {
    for (const auto& tensor : tensors) {
      if (!tensor->defined()) continue;
      auto& neighbours = by_memory[tensor->storage().unsafeGetStorageImpl()];
      weights.push_back(neighbours.emplace_back(Weight::of(*tensor, neighbours)));
    }
  };
  const auto gather = [&](const auto& self, Module& module, Share& share) -> void {
    take(Tables::parameters(module), share.parameters);
    take(Tables::buffers(module), share.buffers);
    for (const auto& child : Tables::children(module)) {
      if (*child && !answers_for_itself(child->get())) self(self, **child, share);
    }
  };
  std::vector<Share> shares;
  for (const auto& item : modules) gather(gather, item.hooks->module(), shares.emplace_back());
  return shares;
}

/// Normalises a device, so that `cuda` and `cuda:0` are equal if 0 is the current device.
at::Device canonical(at::Device device) {
  if (device.is_cpu()) return at::kCPU;
  return device.has_index() ? device : c10::impl::VirtualGuardImpl(device.type()).getDevice();
}

/// Holds one lease from attach to detach, and another during each call.
class LeasingHook : public AroundHook {
 public:
  explicit LeasingHook(Share share) : share_(std::move(share)) {}

  void attach(Module& /*module*/) override {
    Lease lease;
    claim(share_, lease);
    attached_ = std::move(lease);
  }
  void detach(Module& /*module*/) noexcept override { attached_ = {}; }
  void around(Call& call, const Inner& inner) override {
    Lease lease;
    prepare(share_, lease, call);
    inner();
  }

 private:
  virtual void claim(const Share& share, Lease& lease) = 0;
  virtual void prepare(const Share& share, Lease& lease, Call& call) = 0;

  Share share_;
  Lease attached_;
};

struct Placement {
  at::Device device;
  bool resident = false;
  bool pinned = false;
  /// These are set only by offload_groups().
  std::shared_ptr<Schedule> schedule{};
  std::size_t group = 0;
  bool more_follow = false;
};

class PlacementHook final : public LeasingHook {
 public:
  PlacementHook(Share share, Placement placement)
      : LeasingHook(std::move(share)), placement_(std::move(placement)) {}

  void print(std::ostream& stream) const override {
    stream << (placement_.resident ? "resident on " : "offloaded from ") << placement_.device;
    if (placement_.schedule) stream << ", in group " << placement_.group;
  }

 private:
  void claim(const Share& share, Lease& lease) override {
    share.for_each([&](Weight& weight, bool /*is_buffer*/) {
      weight.offload(lease, placement_.pinned);
      if (placement_.resident) weight.use(lease, placement_.device, false);
    });
  }

  void prepare(const Share& share, Lease& lease, Call& call) override {
    const at::Device device = placement_.device;
    if (placement_.schedule) {
      lease = placement_.schedule->enter(placement_.group, placement_.more_follow);
    }
    // BatchNorm updates its statistics without incrementing their version counters.
    const bool trains = call.module().is_training();
    share.for_each(
        [&](Weight& weight, bool is_buffer) { weight.use(lease, device, is_buffer && trains); });
    for (at::Tensor* argument : detail::argument_tensors(call)) *argument = argument->to(device);
  }

  Placement placement_;
};

class Cast final : public LeasingHook {
 public:
  Cast(Share share, at::ScalarType storage, CastOptions options)
      : LeasingHook(std::move(share)), storage_(storage), options_(options) {}

  void print(std::ostream& stream) const override { stream << "stored as " << storage_; }

 private:
  void claim(const Share& share, Lease& lease) override {
    for (const auto& weight : share.parameters) {
      if (weight->is_floating()) weight->store_as(lease, storage_, options_.keep_exact);
    }
  }

  void prepare(const Share& share, Lease& lease, Call& /*call*/) override {
    for (const auto& weight : share.parameters) weight->widen(lease);
  }

  at::ScalarType storage_;
  CastOptions options_;
};

/// `make` takes a module's share and its index.
template <class Make>
Handle add_to_each(const Selection& modules, const char* name, const std::vector<Share>& shares,
                   const Make& make) {
  std::size_t next = 0;
  return modules.add(name, [&](const std::string&) -> std::shared_ptr<Hook> {
    const std::size_t index = next++;
    return make(shares[index], index);
  });
}

}  // namespace

Handle align_devices(const Selection& modules, at::Device device, AlignOptions options) {
  const Placement placement{.device = canonical(device), .resident = !options.offload};
  return add_to_each(modules, "align", shares_of(modules, "align"),
                     [&](const Share& share, std::size_t) {
                       return std::make_shared<PlacementHook>(share, placement);
                     });
}

Handle offload_groups(Registry& root, const Selection& members, at::Device device,
                      GroupOptions options) {
  if (options.size == 0) throw std::invalid_argument("hookchain: a group needs a size above 0");
  std::vector<Selection::Item> items{{"", root.shared_from_this()}};
  std::copy_if(members.begin(), members.end(), std::back_inserter(items),
               [&](const auto& item) { return item.hooks.get() != &root; });
  const Selection modules(std::move(items));
  const std::vector<Share> shares = shares_of(modules, "offload");

  const auto group_of = [&](std::size_t index) {
    return index == 0 ? Schedule::root : 1 + (index - 1) / options.size;
  };
  std::vector<Schedule::Group> groups(group_of(shares.size() - 1) + 1);
  for (std::size_t i = 0; i < shares.size(); ++i) {
    shares[i].for_each(
        [&](Weight& weight, bool) { groups[group_of(i)].push_back(weight.weak_from_this()); });
  }
  device = canonical(device);
  std::optional<c10::Stream> stream;
  if (options.prefetch && !device.is_cpu()) {
    stream = c10::impl::VirtualGuardImpl(device.type()).getNewStream(device);
  }
  const auto schedule = std::make_shared<Schedule>(std::move(groups), device, stream);
  return add_to_each(modules, "offload", shares, [&](const Share& share, std::size_t index) {
    const bool more_follow = index + 1 < shares.size() && group_of(index + 1) == group_of(index);
    return std::make_shared<PlacementHook>(
        share,
        Placement{device, false, stream.has_value(), schedule, group_of(index), more_follow});
  });
}

Handle cast_layers(const Selection& modules, at::ScalarType storage, CastOptions options) {
  if (!at::isFloatingType(storage)) {
    throw std::invalid_argument(std::string("hookchain: weights cannot be stored as ") +
                                c10::toString(storage));
  }
  return add_to_each(modules, "cast", shares_of(modules, "cast"),
                     [&](const Share& share, std::size_t) {
                       return std::make_shared<Cast>(share, storage, options);
                     });
}

}  // namespace hookchain
