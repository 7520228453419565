#include "write_watch.h"

#include <ATen/ops/empty_like.h>
#include <c10/core/impl/COW.h>
#include <c10/util/ParallelGuard.h>

#include <unordered_map>

#include "directory.h"

namespace hookchain::detail {
namespace {

namespace cow = c10::impl::cow;

bool make_copy_on_write(c10::StorageImpl& storage) {
#if __has_include(<c10/core/StorageMaterializer.h>)
  // In LibTorch 2.14, resize_() gives the storage new memory and yet leaves its callback for writes
  // in place, which then asserts. Ours looks first, and may also run inside at::parallel_for.
  if (cow::has_simple_data_ptr(storage)) storage.mutable_data();
  if (!cow::lazy_clone_storage(storage)) return false;
  storage.clear_materializer();
  storage.set_materializer([](c10::StorageImpl* written) {
    static std::mutex mutex;
    const std::lock_guard lock(mutex);
    const c10::ParallelGuard is_in_parallel_for(false);
    if (cow::is_cow_data_ptr(written->data_ptr())) cow::materialize_cow(written);
  });
  return true;
#else
  return cow::lazy_clone_storage(storage).defined();
#endif
}

/// LibTorch makes memory copy-on-write only if its deleter takes the data's own address, and the
/// pinned allocator's takes a record. So the real owners wait here, under those addresses.
struct PinnedOwners {
  static PinnedOwners& all() {
    static auto* const owners = new PinnedOwners;  // Models may outlive static objects.
    return *owners;
  }
  static void release(void* data) {
    const std::lock_guard lock(all().mutex);
    all().by_address.erase(data);
  }

  std::mutex mutex;
  std::unordered_map<void*, c10::DataPtr> by_address;
};

}  // namespace

std::shared_ptr<WriteWatch> WriteWatch::of(const c10::Storage& storage) {
  static auto* const all = new Directory<WriteWatch>;
  return all->find_or_make(storage.unsafeGetStorageImpl(), [&] { return new WriteWatch(storage); });
}

WriteWatch::~WriteWatch() {
  const auto storage = storage_.lock();
  if (storage && count_ > 0) storage->mutable_data();
}

bool WriteWatch::is_of(const at::Tensor& tensor) const {
  return tensor.has_storage() && storage_.lock().get() == tensor.storage().unsafeGetStorageImpl();
}

std::optional<std::uint64_t> WriteWatch::count() {
  const std::lock_guard lock(mutex_);
  const auto storage = storage_.lock();
  if (!storage || storage->nbytes() == 0) return count_;
  if (count_ > 0 && cow::is_cow_data_ptr(storage->data_ptr())) return count_;
  if (!make_copy_on_write(*storage)) return std::nullopt;
  return ++count_;
}

at::Tensor watchable_pinned_copy(const at::Tensor& tensor) {
  at::Tensor pinned = at::empty_like(tensor, tensor.options().pinned_memory(true)).copy_(tensor);
  const c10::Storage& storage = pinned.storage();
  if (cow::has_simple_data_ptr(*storage.unsafeGetStorageImpl())) return pinned;
  void* data = storage.mutable_data();
  const std::lock_guard lock(PinnedOwners::all().mutex);
  c10::DataPtr& owner = PinnedOwners::all().by_address[data];
  owner = storage.set_data_ptr({data, data, PinnedOwners::release, at::kCPU});
  return pinned;
}

}  // namespace hookchain::detail
