#include "chain.h"

#include <algorithm>
#include <iterator>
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

Chain::Chain(Entries outermost_first) : entries(std::move(outermost_first)) {
  links.reserve(entries.size());
  for (const auto& entry : entries) {
    if (!entry->runs_innermost) links.push_back(entry->link);
    stateful = stateful || entry->stateful;
  }
  for (const auto& entry : entries) {
    if (entry->runs_innermost) links.push_back(entry->link);
  }
}

Chain::~Chain() {
  for (auto& entry : entries) entry.reset();
}

std::shared_ptr<const Entry> Chain::find(std::string_view name) const {
  const auto found = std::find_if(entries.begin(), entries.end(),
                                  [&](const auto& entry) { return entry->name == name; });
  return found == entries.end() ? nullptr : *found;
}

std::shared_ptr<const Chain> Chain::with(std::shared_ptr<const Entry> outermost) const {
  Entries longer;
  longer.reserve(entries.size() + 1);
  longer.push_back(std::move(outermost));
  longer.insert(longer.end(), entries.begin(), entries.end());
  return std::make_shared<const Chain>(std::move(longer));
}

std::shared_ptr<const Chain> Chain::without(const Entry* entry) const {
  Entries shorter;
  shorter.reserve(entries.size());
  std::copy_if(entries.begin(), entries.end(), std::back_inserter(shorter),
               [&](const auto& other) { return other.get() != entry; });
  return std::make_shared<const Chain>(std::move(shorter));
}

}  // namespace hookchain::detail
