#include "chain.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace hookchain::detail {

Entry::Entry(std::string hook_name, std::shared_ptr<Hook> attached,
             std::shared_ptr<torch::nn::Module> owner)
    : name(std::move(hook_name)),
      hook(std::move(attached)),
      module(std::move(owner)),
      link{hook.get(), dynamic_cast<AroundHook*>(hook.get())},
      runs_innermost(dynamic_cast<RunsInnermost*>(hook.get()) != nullptr) {
  hook->attach(*module);
  try {
    stateful = hook->stateful();
  } catch (...) {
    hook->detach(*module);
    throw;
  }
}

Entry::~Entry() { hook->detach(*module); }

Chain::~Chain() {
  for (auto& entry : entries) entry.reset();
}

std::shared_ptr<const Entry> Chain::find(std::string_view name) const {
  const std::size_t hash = std::hash<std::string_view>()(name);
  for (std::size_t i = 0; i < hashes.size(); ++i) {
    if (hashes[i] == hash && entries[i]->name == name) return entries[i];
  }
  return nullptr;
}

void Chain::add(std::shared_ptr<const Entry> entry) {
  const std::size_t room = std::bit_ceil(entries.size() + 1);
  entries.reserve(room);
  hashes.reserve(room);
  links.reserve(room);
  links.insert(
      entry->runs_innermost ? links.end() - static_cast<std::ptrdiff_t>(innermost) : links.begin(),
      entry->link);
  innermost += entry->runs_innermost ? 1 : 0;
  hashes.insert(hashes.begin(), std::hash<std::string_view>()(entry->name));
  entries.insert(entries.begin(), std::move(entry));
}

void Chain::remove(const Entry& entry) {
  const auto place = std::find_if(entries.begin(), entries.end(),
                                  [&](const auto& other) { return other.get() == &entry; });
  // One hook object may be in the chain twice, so its link is found by counting.
  const auto is_alike = [&](const auto& other) {
    return other->runs_innermost == entry.runs_innermost;
  };
  const auto outer =
      innermost == 0 ? place - entries.begin() : std::count_if(entries.begin(), place, is_alike);
  links.erase((entry.runs_innermost ? links.end() - static_cast<std::ptrdiff_t>(innermost)
                                    : links.begin()) +
              outer);
  innermost -= entry.runs_innermost ? 1 : 0;
  hashes.erase(hashes.begin() + (place - entries.begin()));
  entries.erase(place);
}

}  // namespace hookchain::detail
