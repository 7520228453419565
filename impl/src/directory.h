// A global map from modules to their registries, since torch::nn::Module has no member for one.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "hookchain/registry.h"

namespace hookchain::detail {

enum class Having : std::uint8_t { any_hook, stateful_hook };

/// Thread-safe. It takes no other lock while it holds its own, and never dereferences a module.
class Directory {
 public:
  using Key = const torch::nn::Module*;

  static Directory& instance();

  std::shared_ptr<Registry> find_or_make(std::shared_ptr<torch::nn::Module> module);
  /// Returns null if the module has no registry.
  std::shared_ptr<Registry> find(Key module) const;
  void forget(Key module, const Registry* registry);

  void mark(Key module, Having having, bool has);
  std::vector<Key> modules(Having having) const;

 private:
  struct Record {
    std::weak_ptr<Registry> registry;
    /// Keeps a registry that is being destroyed from erasing the record of its replacement.
    const Registry* address = nullptr;
  };

  mutable std::mutex mutex_;
  std::unordered_map<Key, Record> records_;
  std::array<std::unordered_set<Key>, 2> marked_;
};

}  // namespace hookchain::detail
