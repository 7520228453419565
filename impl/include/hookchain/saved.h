// Hooks on the tensors that a forward saves for its backward.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <stdexcept>

namespace hookchain {

namespace detail {
struct PackScope;
}

/// Gives the saved tensor back. It may be called any number of times, from autograd's threads.
using Unpack = std::function<at::Tensor()>;
/// Stores a tensor in any way, and gives the means to get it back. The tensor is detached, so that
/// keeping it makes no cycle, and it must not be changed.
using Pack = std::function<Unpack(const at::Tensor&)>;

/// From the operation whose tensor a Pack changed in place.
struct ChangedByPack : std::logic_error {
  ChangedByPack() : std::logic_error("hookchain: a pack hook changed its input in place") {}
};

/// While it lives, what this thread's operations save goes through `pack`. The innermost scope
/// wins, whether it is one of these or Python's saved_tensors_hooks, and other threads are not
/// affected. Nor is what a backward itself saves, with create_graph.
///
/// If an Unpack gives back the original's own memory after that has been changed in place, the
/// backward throws, as it would with no hooks.
class [[nodiscard]] SavedTensorScope {
 public:
  /// Throws std::invalid_argument if `pack` is empty.
  explicit SavedTensorScope(Pack pack);
  SavedTensorScope(const SavedTensorScope&) = delete;
  SavedTensorScope& operator=(const SavedTensorScope&) = delete;
  /// In the thread that made it.
  ~SavedTensorScope();

 private:
  std::shared_ptr<const detail::PackScope> scope_;
};

/// Keeps saved tensors on the host, and brings each back to its device for the backward.
Pack save_on_cpu();

}  // namespace hookchain
