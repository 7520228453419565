// Notices writes to a tensor's memory, by whatever route.
//
// A version counter misses data(), data_ptr(), inference tensors and kernels such as BatchNorm's.
// Copy-on-write storage misses none of them, because each has to ask for a writable pointer. So we
// make a lazy clone of the storage and drop it at once. The next write finds that it has the only
// reference, and makes the storage ordinary again, at the same address and with no copy.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>

namespace hookchain::detail {

class WriteWatch {
 public:
  /// Two watches of one storage would hide writes from each other, so this returns a shared one.
  static std::shared_ptr<WriteWatch> of(const c10::Storage& storage);
  /// For a storage that nothing else can be watching. The watch does not keep the memory alive.
  explicit WriteWatch(const c10::Storage& storage) : storage_(storage.getWeakStorageImpl()) {}
  ~WriteWatch();

  [[nodiscard]] bool is_of(const at::Tensor& tensor) const;
  /// Returns a number that differs from the last one if the memory may have been written since.
  /// Returns nothing for memory that LibTorch does not own, such as from_blob's. Thread-safe.
  std::optional<std::uint64_t> count();

 private:
  c10::weak_intrusive_ptr<c10::StorageImpl> storage_;
  std::mutex mutex_;
  std::uint64_t count_ = 0;
};

/// Like Tensor::pin_memory(), but always copies, and the result can be watched.
at::Tensor watchable_pinned_copy(const at::Tensor& tensor);

}  // namespace hookchain::detail
