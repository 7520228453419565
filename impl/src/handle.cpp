#include "hookchain/handle.h"

#include "chain.h"
#include "hookchain/registry.h"

namespace hookchain {

bool Handle::remove() const {
  // A detach callback may destroy this handle, so only locals are used once one can run.
  std::vector<std::shared_ptr<Registry>> registries;
  std::vector<std::shared_ptr<const detail::Entry>> entries;
  bool removed = false;
  for (const auto& [weak_registry, weak_entry] : hooks_) {
    const auto& registry = registries.emplace_back(weak_registry.lock());
    const auto& entry = entries.emplace_back(weak_entry.lock());
    if (registry && entry && registry->unlink(entry->name, entry.get())) removed = true;
  }
  for (auto& entry : entries) entry.reset();
  return removed;
}

void Handle::join(const Handle& other) {
  if (&other != this) hooks_.insert(hooks_.end(), other.hooks_.begin(), other.hooks_.end());
}

}  // namespace hookchain
