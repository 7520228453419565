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
}  // namespace detail

struct DuplicateName : std::invalid_argument {
  explicit DuplicateName(const std::string& name)
      : std::invalid_argument("hookchain: the module already has a hook named '" + name + "'") {}
};

/// Names are unique in a registry, and the newest hook is outermost. A call runs the hooks that
/// were present when it began. Every method is thread-safe, and may be called from a callback.
///
/// A registry keeps its module and hooks alive. It is owned by the Hooked holders and Sequential
/// slots that call through it, so a hook that owns one of those for its own module makes a cycle.
class Registry : public std::enable_shared_from_this<Registry> {
 public:
  Registry(const Registry&) = delete;
  Registry& operator=(const Registry&) = delete;

  /// Adds `hook` as the outermost hook. Throws DuplicateName, std::invalid_argument for a null
  /// hook, or whatever attach throws. After an exception the registry is unchanged.
  Handle add(std::string_view name, std::shared_ptr<Hook> hook);
  /// Adds `hook` under an unused name, such as `#1`.
  Handle add(std::shared_ptr<Hook> hook);
  /// Returns false if there is no such hook. The name can be reused at once, but the hook's detach
  /// is deferred until the calls in progress have finished.
  bool remove(std::string_view name);

  [[nodiscard]] torch::nn::Module& module() const { return *module_; }
  /// Returns null if there is no such hook.
  [[nodiscard]] std::shared_ptr<Hook> find(std::string_view name) const;
  /// Returns the hooks' names, oldest first.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool empty() const { return empty_.load(std::memory_order_acquire); }

  /// These apply to this module's stateful hooks, newest first. Use Tree to include descendants. A
  /// hook that is added later has no context until the next set_context.
  void reset();
  void set_context(const std::optional<Context>& context);

  friend std::ostream& operator<<(std::ostream& stream, const Registry& registry);

 private:
  friend class Handle;
  friend class Tree;
  friend struct detail::Access;

  explicit Registry(std::shared_ptr<torch::nn::Module> module);

  Handle add_as(std::optional<std::string> name, std::shared_ptr<Hook> hook);
  /// Takes the named hook out of the chain, unless `only` is set and is another entry. The hook is
  /// detached once the caller and all calls in progress have released the entry.
  std::shared_ptr<const detail::Entry> unlink(std::string_view name,
                                              const detail::Entry* only = nullptr);
  /// Requires mutex_.
  [[nodiscard]] bool is_taken(const std::string& name) const;
  [[nodiscard]] std::shared_ptr<const detail::Chain> snapshot() const;
  /// Requires mutex_, and comes before an edit. It replaces a chain that a call holds by a copy,
  /// and returns the old one, which the caller must drop after unlocking.
  std::shared_ptr<const detail::Chain> own_chain();

  std::shared_ptr<torch::nn::Module> module_;
  mutable std::mutex mutex_;
  std::shared_ptr<detail::Chain> chain_;
  /// The names of the hooks whose attach is running.
  std::vector<std::string> reserved_;
  std::size_t unnamed_ = 0;
  std::atomic<bool> has_callers_ = false;
  std::atomic<bool> empty_ = true;
};

/// For the holders and slots that call through a registry.
struct detail::Access {
  /// Returns the module's registry, and creates it if there is none. `is_caller` is false for a
  /// holder through which the module's parent is not expected to call it.
  static std::shared_ptr<Registry> of(std::shared_ptr<torch::nn::Module> module,
                                      bool is_caller = true);
  static bool has_callers(const Registry& registry) { return registry.has_callers_; }
  static void run(const Registry& registry, Call& call);
};

}  // namespace hookchain
