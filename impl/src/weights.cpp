#include "hookchain/weights.h"

#include <c10/core/GradMode.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <stdexcept>

#include "saved_scope.h"
#include "schedule.h"
#include "tensors.h"

namespace hookchain {
namespace {

using detail::Lease;
using detail::Schedule;
using detail::Share;
using Member = Share::Member;
using Shares = std::vector<std::shared_ptr<Share>>;
using torch::nn::Module;

/// Normalises a device, so that `cuda` and `cuda:0` are equal if 0 is the current device.
at::Device canonical(at::Device device) {
  if (device.is_cpu()) return at::kCPU;
  return device.has_index() ? device : c10::impl::VirtualGuardImpl(device.type()).getDevice();
}

/// Holds one lease from attach to detach, and another during each call.
class LeasingHook : public AroundHook {
 public:
  explicit LeasingHook(std::shared_ptr<Share> share) : share_(std::move(share)) {}

  void attach(Module& /*module*/) override {
    attached_ =
        share_->attach([this](const Member& member, Lease& lease) { claim(member, lease); });
  }
  void detach(Module& /*module*/) noexcept override { attached_ = {}; }

  void around(Call& call, const Inner& inner) override {
    Lease lease;
    prepare(*share_, lease, call);
    const Lease packing = c10::GradMode::is_enabled() ? pack_weights() : Lease();
    inner();
    for (at::Tensor* output : detail::output_tensors(call)) {
      for (const Member& member : share_->members()) member.weight->release_into(*output);
    }
  }

 private:
  virtual void claim(const Member& member, Lease& lease) = 0;
  virtual void prepare(const Share& share, Lease& lease, Call& call) = 0;

  /// The backward pass fetches each weight again, so the graph keeps none on the device.
  Lease pack_weights() {
    return detail::pack_some([this](const at::Tensor& saved) {
      for (const Member& member : share_->members()) {
        if (Unpack unpack = member.weight->pack(saved)) return unpack;
      }
      return Unpack();
    });
  }

  std::shared_ptr<Share> share_;
  Lease attached_;
};

struct Placement {
  at::Device device;
  bool resident = false;
  /// These are set only by offload_groups().
  std::shared_ptr<Schedule> schedule{};
  std::size_t group = 0;
  bool more_follow = false;
};

class PlacementHook final : public LeasingHook {
 public:
  PlacementHook(std::shared_ptr<Share> share, Placement placement)
      : LeasingHook(std::move(share)), placement_(std::move(placement)) {}

  void print(std::ostream& stream) const override {
    stream << (placement_.resident ? "resident on " : "offloaded from ") << placement_.device;
    if (placement_.schedule) stream << ", in group " << placement_.group;
  }

 private:
  void claim(const Member& member, Lease& lease) override {
    if (placement_.resident) return member.weight->keep_on(lease, placement_.device);
    member.weight->offload(lease, !placement_.device.is_cpu());
  }

  void prepare(const Share& share, Lease& lease, Call& call) override {
    const at::Device device = placement_.device;
    if (placement_.schedule) {
      lease = placement_.schedule->enter(placement_.group, placement_.more_follow);
    }
    // BatchNorm updates its statistics without incrementing their version counters.
    for (const Member& member : share.members())
      member.weight->use(lease, device, member.is_buffer && member.owner->is_training());
    for (at::Tensor* argument : detail::argument_tensors(call)) *argument = argument->to(device);
  }

  Placement placement_;
};

class Cast final : public LeasingHook {
 public:
  Cast(std::shared_ptr<Share> share, at::ScalarType storage, CastOptions options)
      : LeasingHook(std::move(share)), storage_(storage), options_(options) {}

  void print(std::ostream& stream) const override { stream << "stored as " << storage_; }

 private:
  void claim(const Member& member, Lease& lease) override {
    if (!member.is_buffer && member.weight->is_floating())
      member.weight->store_as(lease, storage_, options_.keep_exact);
  }

  void prepare(const Share& share, Lease& lease, Call& /*call*/) override {
    for (const Member& member : share.members()) {
      if (!member.is_buffer) member.weight->widen(lease);
    }
  }

  at::ScalarType storage_;
  CastOptions options_;
};

/// `make` takes a module's share and its index.
template <class Make>
Handle add_to_each(const Selection& modules, const char* name, const Shares& shares,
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
  return add_to_each(modules, "align", Share::of(modules, "align"),
                     [&](const auto& share, std::size_t) {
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
  const Shares shares = Share::of(modules, "offload");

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
  return add_to_each(modules, "offload", shares, [&](const auto& share, std::size_t index) {
    const bool more_follow = index + 1 < shares.size() && group_of(index + 1) == group_of(index);
    return std::make_shared<PlacementHook>(
        share, Placement{device, false, schedule, group_of(index), more_follow});
  });
}

Handle cast_layers(const Selection& modules, at::ScalarType storage, CastOptions options) {
  if (!at::isFloatingType(storage)) {
    throw std::invalid_argument(std::string("hookchain: weights cannot be stored as ") +
                                c10::toString(storage));
  }
  return add_to_each(modules, "cast", Share::of(modules, "cast"),
                     [&](const auto& share, std::size_t) {
                       return std::make_shared<Cast>(share, storage, options);
                     });
}

}  // namespace hookchain
