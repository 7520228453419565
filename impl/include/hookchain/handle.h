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

/// Refers to the hooks that one add() made, and never to a later hook of the same name. A handle
/// owns nothing, so it may be dropped, copied, or kept after the module is gone.
class Handle {
 public:
  /// Removes the hooks. Returns false if they were all gone already. Thread-safe.
  bool remove() const;
  /// Makes this handle refer to `other`'s hooks too. Not thread-safe.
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

  /// Gives up ownership of the hooks without removing them.
  Handle release() { return std::exchange(handle_, {}); }

 private:
  Handle handle_;
};

}  // namespace hookchain
