#include "directory.h"

#include <utility>

namespace hookchain::detail {

Directory& Directory::instance() {
  // Never destroyed, because a model with static storage may outlive it.
  static auto* const directory = new Directory;
  return *directory;
}

std::shared_ptr<Registry> Directory::find_or_make(std::shared_ptr<torch::nn::Module> module) {
  const Key key = module.get();
  if (auto existing = find(key)) return existing;
  // The registry is created before locking, because its destructor takes the lock.
  const std::shared_ptr<Registry> made(new Registry(std::move(module)));
  const std::lock_guard lock(mutex_);
  Record& record = records_[key];
  if (auto raced = record.registry.lock()) return raced;
  record = {made, made.get()};
  return record.registry.lock();
}

std::shared_ptr<Registry> Directory::find(Key module) const {
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(module);
  return found == records_.end() ? nullptr : found->second.registry.lock();
}

std::vector<std::shared_ptr<Registry>> Directory::find_each(const std::vector<Key>& modules) const {
  std::vector<std::shared_ptr<Registry>> registries;
  const std::lock_guard lock(mutex_);
  for (const Key module : modules) {
    const auto found = records_.find(module);
    if (found == records_.end()) continue;
    if (!registries.emplace_back(found->second.registry.lock())) registries.pop_back();
  }
  return registries;
}

void Directory::forget(Key module, const Registry* registry) {
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(module);
  if (found != records_.end() && found->second.address == registry) records_.erase(found);
}

}  // namespace hookchain::detail
