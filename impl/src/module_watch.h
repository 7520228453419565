// Lets hooks go round a module's save(), load(), to() and clone().
//
// Those read and replace the module's weights, which a hook may have cast, moved or split, and
// LibTorch offers no callback for them. They are virtual, though. So while any module of a class is
// watched, six entries of that class's virtual table point to functions here, which run the
// module's watchers and then the class's own method. Other modules of the class behave as before.
#pragma once

#include <torch/nn/module.h>

#include <cstdint>
#include <functional>

#include "lease.h"

namespace hookchain::detail {

struct ModuleEvent {
  /// `edit` is hookchain's own, for a hook that adds or removes parameters.
  enum class Kind : std::uint8_t { save, clone, load, convert, edit };
  Kind kind;
  /// For a load, what is being loaded.
  torch::serialize::InputArchive* archive = nullptr;

  [[nodiscard]] bool only_reads() const { return kind == Kind::save || kind == Kind::clone; }
};

/// It must call `inner` once.
using Watcher = std::function<void(const ModuleEvent& event, const std::function<void()>& inner)>;

/// Until the lease ends, which the module must outlive, `watcher` goes round each event. It is
/// outside the module's other watchers, or inside them. Throws std::system_error if the class's
/// virtual table cannot be changed.
Lease watch(torch::nn::Module& module, Watcher watcher, bool is_innermost = false);

/// Runs `work` inside the module's watchers.
void run_watched(const torch::nn::Module& module, const ModuleEvent& event,
                 const std::function<void()>& work);

}  // namespace hookchain::detail
