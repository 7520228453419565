// A module's hooks. A call that is in progress keeps the chain that it began with, so an edit
// changes a chain in place only if nothing else holds it, and otherwise changes a copy.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "hookchain/hook.h"

namespace hookchain::detail {

/// A hook that also derives from this keeps its place among the names, but runs inside all others.
struct RunsInnermost {};

/// A hook on a module. The constructor attaches the hook and the destructor detaches it. Calls
/// share ownership of the entry, so detach is deferred until the last of them ends.
struct Entry {
  Entry(std::string hook_name, std::shared_ptr<Hook> attached,
        std::shared_ptr<torch::nn::Module> owner);
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry();

  std::string name;
  std::shared_ptr<Hook> hook;
  std::shared_ptr<torch::nn::Module> module;
  Link link;
  bool stateful = false;
  bool runs_innermost = false;
};

struct Chain {
  Chain() = default;
  Chain(const Chain&) = default;
  Chain& operator=(const Chain&) = delete;
  /// Releases the entries, outermost first.
  ~Chain();

  [[nodiscard]] std::shared_ptr<const Entry> find(std::string_view name) const;
  /// Adds the hook outermost. If it throws, the chain is as before.
  void add(std::shared_ptr<const Entry> entry);
  void remove(const Entry& entry);

  /// Outermost first.
  std::vector<std::shared_ptr<const Entry>> entries;
  /// The hash of each entry's name.
  std::vector<std::size_t> hashes;
  /// The same hooks, packed for dispatch. The last `innermost` of them are RunsInnermost.
  std::vector<Link> links;
  std::size_t innermost = 0;
};

}  // namespace hookchain::detail
