// An immutable snapshot of a module's hooks. An edit makes a new chain, and a call that is in
// progress keeps the chain that it began with.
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
  using Entries = std::vector<std::shared_ptr<const Entry>>;

  explicit Chain(Entries outermost_first = {});
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;
  /// Releases the entries, outermost first.
  ~Chain();

  [[nodiscard]] std::shared_ptr<const Entry> find(std::string_view name) const;
  [[nodiscard]] std::shared_ptr<const Chain> with(std::shared_ptr<const Entry> outermost) const;
  [[nodiscard]] std::shared_ptr<const Chain> without(const Entry* entry) const;

  Entries entries;
  /// The same hooks, packed for dispatch.
  std::vector<Link> links;
  bool stateful = false;
};

}  // namespace hookchain::detail
