#include "hookchain/state.h"

namespace hookchain {

std::optional<Context> StateBase::context() const {
  const std::lock_guard lock(mutex_);
  return context_;
}

void StateBase::set_context(std::optional<Context> context) {
  const std::lock_guard lock(mutex_);
  context_ = std::move(context);
}

void StateBase::reset() {
  // Declared before the lock, so that the user's destructors run after unlocking.
  decltype(states_) discarded;
  const std::lock_guard lock(mutex_);
  discarded.swap(states_);
  context_.reset();
}

std::shared_ptr<void> StateBase::current() {
  std::shared_ptr<void> made;
  std::unique_lock lock(mutex_);
  if (!context_) throw NoContext();
  if (const auto found = states_.find(context_->name); found != states_.end()) return found->second;
  const std::string name = context_->name;
  lock.unlock();
  made = make_();
  lock.lock();
  return states_.try_emplace(name, made).first->second;
}

}  // namespace hookchain
