// Probe hooks on one block of a model, and a watch on the entries into that block.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "hookchain/registry.h"
#include "model/program/trace.h"

namespace hookproof {

class WatchedBlock {
 public:
  /// Adds a hook that stands for the block's forward, so it must come before the toggles' hooks.
  WatchedBlock(std::string path, std::shared_ptr<hookchain::Registry> hooks);

  hookchain::Handle add_probe(const std::string& name);
  /// Until the result is destroyed, each entry is reported, or else throws PlannedError. `on_entry`
  /// runs just before each forward.
  hookchain::ScopedHook watch(Observations& observations, bool throws,
                              std::function<void()> on_entry);

 private:
  struct Entries;
  std::string path_;
  std::shared_ptr<hookchain::Registry> hooks_;
  std::shared_ptr<Entries> entries_;
};

}  // namespace hookproof
