// LibTorch's modules and tensors have no member for our state, so we find it by their addresses.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

namespace hookchain {
class Registry;
}

namespace hookchain::detail {

/// Has at most one live T for each address, and owns none. A T must keep its address from being
/// reused. Thread-safe. Never destroy one, because a model may outlive static objects.
template <class T, class Key = const void*, class Hash = std::hash<Key>>
class Directory {
 public:
  /// `make` returns a pointer from `new`. It runs under the lock, and the T's destructor does not.
  template <class Make>
  std::shared_ptr<T> find_or_make(const Key& key, const Make& make) {
    const std::lock_guard lock(mutex_);
    if (auto existing = entries_[key].lock()) return existing;
    std::shared_ptr<T> made(make(), [this, key](T* object) {
      const std::unique_ptr<T> destroyed_after_unlocking(object);
      const std::lock_guard ending(mutex_);
      if (entries_[key].expired()) entries_.erase(key);
    });
    entries_[key] = made;
    return made;
  }

  /// Returns null if there is none.
  std::shared_ptr<T> find(const Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : found->second.lock();
  }

 private:
  std::recursive_mutex mutex_;
  std::unordered_map<Key, std::weak_ptr<T>, Hash> entries_;
};

/// The modules' registries.
Directory<Registry>& registries();

}  // namespace hookchain::detail
