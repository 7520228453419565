// Hooks on the tensors that a forward saves for its backward.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <stdexcept>

namespace hookchain {

/// Returns the saved tensor. It may be called any number of times, from autograd's threads.
using Unpack = std::function<at::Tensor()>;
/// Stores a tensor in any way, and returns a function that restores it. The tensor is detached, so
/// keeping it creates no reference cycle. A Pack must not modify it.
using Pack = std::function<Unpack(const at::Tensor&)>;

/// Thrown by the operation that saves a tensor, if the Pack modifies that tensor in place.
struct ChangedByPack : std::logic_error {
  ChangedByPack() : std::logic_error("hookchain: a pack hook changed its input in place") {}
};

namespace detail {
/// The scope lasts as long as the result. Without `packs_all`, `pack` gets each tensor as it is,
/// not detached, and leaves it to the scopes further out by returning an empty function.
std::shared_ptr<void> open_pack_scope(Pack pack, bool packs_all);
}  // namespace detail

/// While this object exists, the tensors that this thread's operations save go through `pack`. The
/// innermost scope wins, whether it is a SavedTensorScope or Python's saved_tensors_hooks. It does
/// not affect other threads, or the tensors that a backward pass saves with create_graph.
///
/// If an Unpack returns the original tensor's memory, and that was modified in place after packing,
/// the backward pass throws, as it would without hooks.
///
/// Any thread may destroy it. That warns if the autograd engine was replaced while the scope was
/// open, because that takes the scope out of use until another begins.
class [[nodiscard]] SavedTensorScope {
 public:
  /// Throws std::invalid_argument if `pack` is empty.
  explicit SavedTensorScope(Pack pack);
  SavedTensorScope(const SavedTensorScope&) = delete;
  SavedTensorScope& operator=(const SavedTensorScope&) = delete;

 private:
  std::shared_ptr<void> scope_;
};

/// Returns a Pack that keeps saved tensors on the CPU, and copies them back for the backward pass.
Pack save_on_cpu();

}  // namespace hookchain
