// LibTorch's tensors have no member for our state, so we find that state by their addresses.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>

namespace hookchain::detail {

/// Returns the one live T for `key`, which is constructed from `args` if there is none. The T must
/// keep the address from being reused. Thread-safe.
template <class T, class... Args>
std::shared_ptr<T> interned(const void* key, const Args&... args) {
  struct Table {
    std::recursive_mutex mutex;
    std::unordered_map<const void*, std::weak_ptr<T>> entries;
  };
  static auto* const table = new Table;  // Models may outlive static objects.
  const std::lock_guard lock(table->mutex);
  if (auto existing = table->entries[key].lock()) return existing;
  std::shared_ptr<T> made(new T(args...), [key](T* object) {
    const std::unique_ptr<T> destroyed_after_unlocking(object);
    const std::lock_guard ending(table->mutex);
    if (table->entries[key].expired()) table->entries.erase(key);
  });
  table->entries[key] = made;
  return made;
}

}  // namespace hookchain::detail
