// The hooks of one module.
#pragma once

#include <atomic>
#include <iosfwd>
#include <memory>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "hookchain/handle.h"
#include "hookchain/hook.h"

namespace hookchain {

namespace detail {
struct Access;
struct Chain;
class Directory;
}  // namespace detail

struct DuplicateName : std::invalid_argument {
  explicit DuplicateName(const std::string& name)
      : std::invalid_argument("hookchain: the module already has a hook named '" + name + "'") {}
};

/// Names are unique in a registry, and the newest hook is outermost. A call uses the chain as it
/// stood on entry. Every method is thread-safe, and may be used from inside a callback.
///
/// A registry keeps its module alive, and is itself owned by the Hooked holders and Sequential
/// slots that call through it. A hook that owns one of those for its own module makes a cycle.
class Registry : public std::enable_shared_from_this<Registry> {
 public:
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;
  ~Registry();

  /// Throws DuplicateName, std::invalid_argument for a null hook, or what attach throws. Then
  /// nothing has changed.
  Handle add(std::string_view name, std::shared_ptr<Hook> hook);
  /// Under a name that is free, such as `#1`.
  Handle add(std::shared_ptr<Hook> hook);
  /// False if there was no such hook. The name is free at once; detach waits for calls in progress.
  bool remove(std::string_view name);

  [[nodiscard]] torch::nn::Module& module() const { return *module_; }
  /// Null if there is no such hook.
  [[nodiscard]] std::shared_ptr<Hook> find(std::string_view name) const;
  /// Oldest first.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool empty() const { return empty_.load(std::memory_order_acquire); }

  /// Both reach this module's stateful hooks, newest first. Tree does the same for descendants. A
  /// hook added later has no context until the next set_context.
  void reset();
  void set_context(const std::optional<Context>& context);

  friend std::ostream& operator<<(std::ostream& stream, const Registry& registry);

 private:
  friend class Handle;
  friend class Tree;
  friend class detail::Directory;
  friend struct detail::Access;

  explicit Registry(std::shared_ptr<torch::nn::Module> module);

  Handle add_as(std::optional<std::string> name, std::shared_ptr<Hook> hook);
  /// Takes a hook out of the chain, if it is `only` or that is null. It is detached when the result
  /// and the calls in progress let go of it.
  std::shared_ptr<const detail::Entry> unlink(std::string_view name,
                                              const detail::Entry* only = nullptr);
  /// Needs the lock.
  [[nodiscard]] bool is_taken(const std::string& name) const;
  [[nodiscard]] std::shared_ptr<const detail::Chain> snapshot() const;
  /// Needs the lock. Gives the old chain, to be dropped after unlocking.
  std::shared_ptr<const detail::Chain> publish(std::shared_ptr<const detail::Chain> chain);

  std::shared_ptr<torch::nn::Module> module_;
  mutable std::mutex mutex_;
  std::shared_ptr<const detail::Chain> chain_;
  /// Names whose attach is running.
  std::vector<std::string> reserved_;
  std::size_t unnamed_ = 0;
  std::atomic<bool> empty_ = true;
};

/// For the holders and slots that call through a registry.
struct detail::Access {
  /// The module's one registry, made if need be.
  static std::shared_ptr<Registry> of(std::shared_ptr<torch::nn::Module> module);
  static void run(const Registry& registry, Call& call);
};

}  // namespace hookchain
