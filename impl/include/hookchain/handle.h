// Ways to remove a hook without knowing its name.
#pragma once

#include <memory>
#include <utility>
#include <vector>

namespace hookchain {

class Registry;
namespace detail {
struct Entry;
}

/// Stands for the hooks that one add made, and never for a later hook of the same name. It owns
/// nothing: it may be dropped, copied, or kept after the module is gone.
class Handle {
 public:
  /// False if there was nothing left to remove. Thread-safe.
  bool remove() const;
  /// From now on it stands for `other`'s hooks too.
  void join(const Handle& other);

 private:
  friend class Registry;
  std::vector<std::pair<std::weak_ptr<Registry>, std::weak_ptr<const detail::Entry>>> hooks_;
};

/// Removes its hooks when it is destroyed or assigned to.
class [[nodiscard]] ScopedHook {
 public:
  ScopedHook(Handle handle = {}) : handle_(std::move(handle)) {}
  ScopedHook(ScopedHook&& other) noexcept : handle_(other.release()) {}
  ScopedHook& operator=(ScopedHook&& other) noexcept {
    std::exchange(handle_, other.release()).remove();
    return *this;
  }
  ~ScopedHook() { handle_.remove(); }

  /// Leaves the hooks in place.
  Handle release() { return std::exchange(handle_, {}); }

 private:
  Handle handle_;
};

}  // namespace hookchain
