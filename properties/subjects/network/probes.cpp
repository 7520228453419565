#include "properties/subjects/network/probes.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <utility>

#include "hookproof/adapter.h"

namespace hookproof {
namespace {

constexpr const char* forward_name = "hookproof's view of the forward";

/// Two threads that overlap may run side by side between two operators.
std::mutex entries_mutex;

struct Callbacks : hookchain::Hook {
  Callbacks(std::function<void()> first, std::function<void()> last)
      : before(std::move(first)), after(std::move(last)) {}
  void pre(hookchain::Call& /*call*/) override {
    const std::lock_guard lock(entries_mutex);
    before();
  }
  void post(hookchain::Call& /*call*/) override {
    const std::lock_guard lock(entries_mutex);
    after();
  }

  std::function<void()> before, after;
};

}  // namespace

struct WatchedBlock::Entries {
  void fire(const std::string& callback) { fired += (fired.empty() ? "" : ", ") + callback; }

  /// What the present entry has run.
  std::string fired;
  int forwards = 0;
  bool throws = false;
  std::function<void()> on_entry{};
};

WatchedBlock::WatchedBlock(std::string path, std::shared_ptr<hookchain::Registry> hooks)
    : path_(std::move(path)), hooks_(std::move(hooks)), entries_(std::make_shared<Entries>()) {
  const auto enter = [entries = entries_] {
    if (std::exchange(entries->throws, false)) throw PlannedError();
    ++entries->forwards;
    if (const auto on_entry = std::exchange(entries->on_entry, {})) on_entry();
  };
  hooks_->add(forward_name, std::make_shared<Callbacks>(enter, [] {}));
}

hookchain::Handle WatchedBlock::add_probe(const std::string& name) {
  const auto firing = [&](const std::string& callback) {
    return [entries = entries_, text = callback + " " + name] { entries->fire(text); };
  };
  return hooks_->add("probe " + name, std::make_shared<Callbacks>(firing("pre"), firing("post")));
}

hookchain::ScopedHook WatchedBlock::watch(Observations& observations, bool throws,
                                          std::function<void()> on_entry) {
  *entries_ = {};
  // A block may call itself, and the outer entry then goes on where it was.
  const auto outer = std::make_shared<std::vector<Entries>>();
  const auto begin = [this, outer, throws, on_entry = std::move(on_entry)] {
    outer->push_back(std::exchange(*entries_, {"", 0, throws, on_entry}));
  };
  const auto end = [this, outer, &observations] {
    const Entries entry = std::exchange(*entries_, outer->back());
    outer->pop_back();
    // A newer hook may skip the older ones, or run them twice, as a cache or checkpointing does.
    if (entry.forwards != 1 && hooks_->find(forward_name)) return;
    const Observation seen{"probes", "of hookchain on " + path_,
                           entry.fired.empty() ? "none" : entry.fired};
    if (std::ranges::count(observations, seen) == 0) observations.push_back(seen);
  };
  return hooks_->add(std::make_shared<Callbacks>(begin, end));
}

}  // namespace hookproof
