// In this file, a local that holds a chain or an entry is declared before the lock. It is therefore
// destroyed after unlocking, so detach and a hook's destructor never run under the lock.
#include "hookchain/registry.h"

#include <algorithm>
#include <ostream>
#include <utility>

#include "chain.h"
#include "directory.h"

namespace hookchain {

using detail::Chain;
using detail::Entry;

Registry::Registry(std::shared_ptr<torch::nn::Module> module)
    : module_(std::move(module)), chain_(std::make_shared<Chain>()) {}

detail::Directory<Registry>& detail::registries() {
  static auto* const directory = new Directory<Registry>;
  return *directory;
}

std::shared_ptr<Registry> detail::Access::of(std::shared_ptr<torch::nn::Module> module,
                                             bool is_caller) {
  auto registry =
      registries().find_or_make(module.get(), [&] { return new Registry(std::move(module)); });
  if (is_caller) registry->has_callers_ = true;
  return registry;
}

void detail::Access::run(const Registry& registry, Call& call) {
  const auto chain = registry.snapshot();
  dispatch(chain->links, call);
}

Handle Registry::add(std::string_view name, std::shared_ptr<Hook> hook) {
  return add_as(std::string(name), std::move(hook));
}

Handle Registry::add(std::shared_ptr<Hook> hook) { return add_as(std::nullopt, std::move(hook)); }

Handle Registry::add_as(std::optional<std::string> name, std::shared_ptr<Hook> hook) {
  if (!hook) throw std::invalid_argument("hookchain: the hook '" + name.value_or("") + "' is null");
  const auto self = shared_from_this();  // Attach may drop the last holder.
  std::shared_ptr<const Entry> entry;
  std::shared_ptr<const Chain> retired;
  std::unique_lock lock(mutex_);
  if (name && is_taken(*name)) throw DuplicateName(*name);
  while (!name || is_taken(*name)) name = "#" + std::to_string(++unnamed_);
  reserved_.push_back(*name);
  lock.unlock();
  try {
    entry = std::make_shared<const Entry>(*name, std::move(hook), module_);
  } catch (...) {
    lock.lock();
    std::erase(reserved_, *name);
    throw;
  }
  lock.lock();
  std::erase(reserved_, *name);
  retired = own_chain();
  chain_->add(entry);
  empty_.store(false, std::memory_order_release);
  Handle handle;
  handle.hooks_.emplace_back(self, entry);
  return handle;
}

bool Registry::is_taken(const std::string& name) const {
  return chain_->find(name) || std::count(reserved_.begin(), reserved_.end(), name) > 0;
}

bool Registry::remove(std::string_view name) { return unlink(name) != nullptr; }

// The old chain is dropped first. Otherwise, if detach removed another hook, the old chain would
// keep that hook attached.
std::shared_ptr<const Entry> Registry::unlink(std::string_view name, const Entry* only) {
  std::shared_ptr<const Chain> retired;
  const std::lock_guard lock(mutex_);
  auto entry = chain_->find(name);
  if (!entry || (only && entry.get() != only)) return nullptr;
  retired = own_chain();
  chain_->remove(*entry);
  empty_.store(chain_->entries.empty(), std::memory_order_release);
  return entry;
}

std::shared_ptr<const Chain> Registry::own_chain() {
  if (chain_.use_count() > 1) return std::exchange(chain_, std::make_shared<Chain>(*chain_));
  // The last call's reads must come before our writes. Reading the count does not order them, but
  // lowering it does. So would a fence, which ThreadSanitizer does not understand.
  std::shared_ptr(chain_).reset();
  return nullptr;
}

std::shared_ptr<const Chain> Registry::snapshot() const {
  const std::lock_guard lock(mutex_);
  return chain_;
}

std::shared_ptr<Hook> Registry::find(std::string_view name) const {
  const auto chain = snapshot();
  const auto entry = chain->find(name);
  return entry ? entry->hook : nullptr;
}

std::vector<std::string> Registry::names() const {
  const auto chain = snapshot();
  std::vector<std::string> found;
  found.reserve(chain->entries.size());
  for (const auto& entry : chain->entries) found.push_back(entry->name);
  std::reverse(found.begin(), found.end());
  return found;
}

void Registry::reset() {
  const auto chain = snapshot();
  for (const auto& entry : chain->entries) {
    if (!entry->stateful) continue;
    for (const auto& state : entry->hook->states_) state->reset();
    entry->hook->reset(*entry->module);
  }
}

void Registry::set_context(const std::optional<Context>& context) {
  const auto chain = snapshot();
  for (const auto& entry : chain->entries) {
    if (!entry->stateful) continue;
    for (const auto& state : entry->hook->states_) state->set_context(context);
  }
}

std::ostream& operator<<(std::ostream& stream, const Registry& registry) {
  const auto chain = registry.snapshot();
  stream << "hookchain::Registry(";
  const std::size_t size = chain->entries.size();
  for (std::size_t age = 0; age < size; ++age) {
    const Entry& entry = *chain->entries[size - 1 - age];
    stream << "\n  (" << age << ") " << entry.name << ": ";
    entry.hook->print(stream);
  }
  return stream << (size == 0 ? ")" : "\n)");
}

}  // namespace hookchain
