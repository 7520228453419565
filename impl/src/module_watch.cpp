#include "module_watch.h"

#include <list>
#include <mutex>
#include <span>
#include <unordered_map>

#include "virtual_table.h"

namespace hookchain::detail {
namespace {

using torch::nn::Module;
using Kind = ModuleEvent::Kind;

/// Its lock is taken to add or remove a watcher, and at each event, but never in a forward.
struct Watches {
  struct Redirection {
    TableEntry original = 0;
    std::size_t modules = 0;
  };

  std::mutex mutex;
  /// Outermost first.
  std::unordered_map<const Module*, std::list<Watcher>> by_module;
  /// None is ever erased, because another thread may have just called through the entry.
  std::unordered_map<const TableEntry*, Redirection> by_entry;
};

Watches& watches() {
  static auto* const all = new Watches;  // Models may outlive static objects.
  return *all;
}

void run_inside(std::span<const Watcher> watchers, const ModuleEvent& event,
                const std::function<void()>& work) {
  if (watchers.empty()) return work();
  watchers.front()(event, [&] { run_inside(watchers.subspan(1), event, work); });
}

/// Stands in for `method`. The ABI passes `this` as if it were the first argument.
template <Kind kind, auto method, class Result, class... Args>
Result stand_in(Module& module, Args... args) {
  std::unique_lock lock(watches().mutex);
  const auto own =
      method_at<decltype(method)>(watches().by_entry.at(entry_of(module, method)).original);
  lock.unlock();
  ModuleEvent event{kind};
  if constexpr (kind == Kind::load) event.archive = (&args, ...);
  if constexpr (std::is_void_v<Result>) {
    run_watched(module, event, [&] { (module.*own)(args...); });
  } else {
    Result result;
    run_watched(module, event, [&] { result = (module.*own)(args...); });
    return result;
  }
}

/// Requires the lock, as does the lease's end.
template <Kind kind, auto method, class Result, class... Args>
void redirect(const Module& module, Lease& lease) {
  TableEntry* entry = entry_of(module, method);
  Watches::Redirection& redirection = watches().by_entry[entry];
  if (redirection.modules == 0) {
    redirection.original = *entry;
    overwrite(entry, reinterpret_cast<TableEntry>(&stand_in<kind, method, Result, Args...>));
  }
  ++redirection.modules;
  lease.add([entry, &redirection] {
    if (--redirection.modules == 0) overwrite(entry, redirection.original);
  });
}

template <class... Args>
void redirect_to(const Module& module, Lease& lease) {
  constexpr void (Module::*method)(Args...) = &Module::to;
  redirect<Kind::convert, method, void, Args...>(module, lease);
}

Lease redirect_all(const Module& module) {
  namespace serialize = torch::serialize;
  Lease lease;
  redirect<Kind::save, &Module::save, void, serialize::OutputArchive&>(module, lease);
  redirect<Kind::load, &Module::load, void, serialize::InputArchive&>(module, lease);
  redirect<Kind::clone, &Module::clone, std::shared_ptr<Module>, const std::optional<at::Device>&>(
      module, lease);
  redirect_to<at::Device, at::ScalarType, bool>(module, lease);
  redirect_to<at::ScalarType, bool>(module, lease);
  redirect_to<at::Device, bool>(module, lease);
  return lease;
}

}  // namespace

Lease watch(Module& module, Watcher watcher, bool is_innermost) {
  const std::lock_guard lock(watches().mutex);
  const auto redirected = std::make_shared<Lease>(redirect_all(module));
  auto& watchers = watches().by_module[&module];
  const auto own =
      watchers.insert(is_innermost ? watchers.end() : watchers.begin(), std::move(watcher));
  Lease lease;
  lease.add([&module, &watchers, own, redirected] {
    const std::lock_guard ending(watches().mutex);
    watchers.erase(own);
    if (watchers.empty()) watches().by_module.erase(&module);
    *redirected = {};
  });
  return lease;
}

void run_watched(const Module& module, const ModuleEvent& event,
                 const std::function<void()>& work) {
  std::vector<Watcher> watchers;
  {
    const std::lock_guard lock(watches().mutex);
    if (const auto found = watches().by_module.find(&module); found != watches().by_module.end())
      watchers.assign(found->second.begin(), found->second.end());
  }
  run_inside(watchers, event, work);
}

}  // namespace hookchain::detail
