// A global map from modules to their registries, since torch::nn::Module has no member for one.
#pragma once

#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "hookchain/registry.h"

namespace hookchain::detail {

/// Thread-safe. It takes no other lock while it holds its own, and never dereferences a module.
class Directory {
 public:
  using Key = const torch::nn::Module*;

  static Directory& instance();

  std::shared_ptr<Registry> find_or_make(std::shared_ptr<torch::nn::Module> module);
  /// Returns null if the module has no registry.
  std::shared_ptr<Registry> find(Key module) const;
  /// Returns the registries of those modules that have one, in their order.
  std::vector<std::shared_ptr<Registry>> find_each(const std::vector<Key>& modules) const;
  void forget(Key module, const Registry* registry);

 private:
  struct Record {
    std::weak_ptr<Registry> registry;
    /// Keeps a registry that is being destroyed from erasing the record of its replacement.
    const Registry* address = nullptr;
  };

  mutable std::mutex mutex_;
  std::unordered_map<Key, Record> records_;
};

}  // namespace hookchain::detail
