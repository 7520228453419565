#include "share.h"

#include <algorithm>
#include <unordered_set>

#include "directory.h"
#include "module_access.h"

namespace hookchain::detail {

using torch::nn::Module;

// All weights are found before any hook moves one, while tied tensors still share their memory.
std::vector<std::shared_ptr<Share>> Share::of(const Selection& modules, const char* name) {
  std::unordered_set<const Module*> selected;
  for (const auto& item : modules) selected.insert(&item.hooks->module());
  const auto answers_for_itself = [&](const Module* module) {
    const auto hooks = Directory::instance().find(module);
    return selected.contains(module) || (hooks && hooks->find(name));
  };
  Neighbours neighbours;
  std::vector<std::shared_ptr<Share>> shares;
  for (const auto& item : modules) {
    Share& share = *shares.emplace_back(std::make_shared<Share>());
    std::unordered_set<const Module*> seen;
    const auto gather = [&](const auto& self, Module& module) -> void {
      share.owners_.push_back(&module);
      share.list_weights_of(module, neighbours);
      for (const auto& child : Tables::children(module)) {
        if (*child && !answers_for_itself(child->get()) && seen.insert(child->get()).second)
          self(self, *share.descendants_.emplace_back(*child));
      }
    };
    gather(gather, item.hooks->module());
  }
  return shares;
}

void Share::list_weights_of(Module& owner, Neighbours& neighbours) {
  for (const bool is_buffer : {false, true}) {
    for (const auto& tensor : is_buffer ? Tables::buffers(owner) : Tables::parameters(owner)) {
      if (!tensor->defined()) continue;
      auto& others = neighbours[tensor->storage().unsafeGetStorageImpl()];
      members_.push_back(
          {*tensor, others.emplace_back(Weight::of(*tensor, others)), &owner, is_buffer});
    }
  }
}

Lease Share::attach(Claim claim) {
  Lease lease;
  lease.add([this] { members_.clear(); });
  claim_ = std::move(claim);
  for (Member& member : members_) claim_(member, member.claimed);
  for (Module* owner : owners_) {
    if (Tables::parameters(*owner).is_empty() && Tables::buffers(*owner).is_empty()) continue;
    const auto watching = std::make_shared<Lease>(
        watch(*owner, [this, owner](const ModuleEvent& event, const auto& inner) {
          go_round(*owner, event, inner);
        }));
    lease.add([watching] { *watching = {}; });
  }
  return lease;
}

// An archive keeps the tensors and writes them later, so it needs tensors of its own.
Lease Share::show_plain_copies(Module& owner) {
  Lease lease;
  for (const Member& member : members_) {
    if (member.owner != &owner) continue;
    for (auto& item : member.is_buffer ? Tables::buffers(owner) : Tables::parameters(owner)) {
      if (!item->is_same(member.tensor)) continue;
      lease.add([&place = item.value(), &member] { place = member.tensor; });
      item.value() = member.weight->plain().set_requires_grad(member.tensor.requires_grad());
    }
  }
  return lease;
}

void Share::go_round(Module& owner, const ModuleEvent& event, const std::function<void()>& inner) {
  const auto is_own = [&](const Member& member) { return member.owner == &owner; };
  Lease lease = event.only_reads() ? show_plain_copies(owner) : Lease();
  if (event.only_reads()) return inner();
  for (const Member& member : members_) {
    if (is_own(member)) member.weight->restore(lease);
  }
  inner();
  // The module may have other tensors now. The old claims end only after the new ones are made.
  std::list<Member> before;
  for (auto member = members_.begin(); member != members_.end();) {
    if (const auto here = member++; is_own(*here)) before.splice(before.end(), members_, here);
  }
  Neighbours neighbours;
  list_weights_of(owner, neighbours);
  for (Member& member : members_) {
    if (is_own(member)) claim_(member, member.claimed);
  }
}

}  // namespace hookchain::detail
