// A chain or an entry is always declared before the lock that guards its replacement. It is then
// destroyed after unlocking, and detach and the hook's destructor never run under the lock.
#include "hookchain/registry.h"

#include <algorithm>
#include <ostream>
#include <utility>

#include "chain.h"
#include "directory.h"

namespace hookchain {

using detail::Chain;
using detail::Directory;
using detail::Entry;
using detail::Having;

Registry::Registry(std::shared_ptr<torch::nn::Module> module)
    : module_(std::move(module)), chain_(std::make_shared<const Chain>()) {}

Registry::~Registry() { Directory::instance().forget(module_.get(), this); }

std::shared_ptr<Registry> Registry::of(std::shared_ptr<torch::nn::Module> module) {
  return Directory::instance().find_or_make(std::move(module));
}

void Registry::add(std::string_view name, std::shared_ptr<Hook> hook) {
  const std::string owned(name);  // Attach may destroy what `name` refers to.
  if (!hook) throw std::invalid_argument("hookchain: the hook named '" + owned + "' is null");
  std::shared_ptr<const Entry> entry;
  std::shared_ptr<const Chain> retired;
  std::unique_lock lock(mutex_);
  if (chain_->find(owned) || std::count(reserved_.begin(), reserved_.end(), owned) > 0) {
    throw DuplicateName(owned);
  }
  reserved_.push_back(owned);
  lock.unlock();
  try {
    entry = std::make_shared<const Entry>(owned, std::move(hook), module_);
  } catch (...) {
    lock.lock();
    std::erase(reserved_, owned);
    throw;
  }
  lock.lock();
  std::erase(reserved_, owned);
  retired = publish(chain_->with(entry));
}

bool Registry::remove(std::string_view name) {
  std::shared_ptr<const Chain> retired;
  const std::lock_guard lock(mutex_);
  const Entry* entry = chain_->find(name);
  if (entry) retired = publish(chain_->without(entry));
  return entry != nullptr;
}

std::shared_ptr<const Chain> Registry::publish(std::shared_ptr<const Chain> chain) {
  const bool empty = chain->entries.empty();
  if (empty != chain_->entries.empty()) {
    Directory::instance().mark(module_.get(), Having::any_hook, !empty);
  }
  if (chain->stateful != chain_->stateful) {
    Directory::instance().mark(module_.get(), Having::stateful_hook, chain->stateful);
  }
  empty_.store(empty, std::memory_order_release);
  return std::exchange(chain_, std::move(chain));
}

std::shared_ptr<const Chain> Registry::snapshot() const {
  const std::lock_guard lock(mutex_);
  return chain_;
}

void Registry::run(Call& call) const {
  const auto chain = snapshot();
  detail::dispatch(chain->links, call);
}

std::shared_ptr<Hook> Registry::find(std::string_view name) const {
  const auto chain = snapshot();
  const Entry* entry = chain->find(name);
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
