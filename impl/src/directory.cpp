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
  for (auto& marked : marked_) marked.erase(key);
  return record.registry.lock();
}

std::shared_ptr<Registry> Directory::find(Key module) const {
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(module);
  return found == records_.end() ? nullptr : found->second.registry.lock();
}

void Directory::forget(Key module, const Registry* registry) {
  const std::lock_guard lock(mutex_);
  const auto found = records_.find(module);
  if (found == records_.end() || found->second.address != registry) return;
  records_.erase(found);
  for (auto& marked : marked_) marked.erase(module);
}

void Directory::mark(Key module, Having having, bool has) {
  const std::lock_guard lock(mutex_);
  auto& marked = marked_[static_cast<std::size_t>(having)];
  if (has) {
    marked.insert(module);
  } else {
    marked.erase(module);
  }
}

std::vector<Directory::Key> Directory::modules(Having having) const {
  const std::lock_guard lock(mutex_);
  const auto& marked = marked_[static_cast<std::size_t>(having)];
  return {marked.begin(), marked.end()};
}

}  // namespace hookchain::detail
