// at::RecordFunction has other members without this, and LibTorch's releases are built with it.
#ifndef NDEBUG
#define NDEBUG
#endif

#include "transfers.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty_like.h>
#include <ATen/record_function.h>

#include <algorithm>
#include <cstring>
#include <list>

namespace hookproof::device {
namespace {

using at::Tensor;

/// Both kinds have a region that is counted from address zero.
struct Upload {
  Moment when;
  Region region;
  c10::weak_intrusive_ptr<c10::StorageImpl> memory;
  const void* data = nullptr;
  std::size_t hash = 0;
};

struct Download {
  Moment when;
  Region region;
  Tensor target;
  /// Undefined once they have been written.
  Tensor values;

  void arrive() {
    if (values.defined()) target.copy_(std::exchange(values, {}));
  }
};

struct Transfers {
  std::list<Upload> uploads;
  std::list<Download> downloads;
  /// The callback that sees the host's operators. It slows them, so it is there only when needed.
  at::CallbackHandle watch = at::INVALID_CALLBACK_HANDLE;
};

void finish_transfers();

Transfers& transfers() {
  static auto* const all = [] {
    Timeline::instance().after_each_wait(finish_transfers);
    return new Transfers;  // Tensors may outlive static objects.
  }();
  return *all;
}

Region addresses_of(const Tensor& tensor) {
  Region region = region_of(tensor);
  const auto start = reinterpret_cast<std::uintptr_t>(tensor.storage().data());
  region.begin += start;
  region.end += start;
  return region;
}

std::size_t hash_of(const Upload& upload) {
  return std::hash<std::string_view>()(
      {static_cast<const char*>(upload.data), upload.region.end - upload.region.begin});
}

/// Returns true if there is no more to check: the memory has been freed, or a race was reported.
bool check(const Upload& upload) {
  const auto memory = upload.memory.lock();
  if (!memory) return true;
  if (hash_of(upload) == upload.hash) return false;
  Timeline::instance().report("the host changed pinned memory that " + name_of(upload.when.queue) +
                              " was still copying to the device");
  return true;
}

void finish_transfers() {
  const at::DisableRecordFunctionGuard unwatched;
  const Timeline& timeline = Timeline::instance();
  auto& [uploads, downloads, watch] = transfers();
  uploads.remove_if([&](const Upload& upload) {
    if (!timeline.host_has_waited(upload.when)) return upload.memory.expired();
    check(upload);
    return true;
  });
  downloads.remove_if([&](Download& download) {
    if (!timeline.host_has_waited(download.when)) return false;
    download.arrive();
    return true;
  });
  if (downloads.empty() && watch != at::INVALID_CALLBACK_HANDLE)
    at::removeCallback(std::exchange(watch, at::INVALID_CALLBACK_HANDLE));
}

/// Other operators only make views, ask about a tensor, or call these.
bool touches_values(const c10::OperatorHandle& op) {
  const std::string& name = op.schema().name();
  const auto is_viewed = [](const c10::Argument& argument) {
    return argument.alias_info() && !argument.alias_info()->isWrite();
  };
  return name == "aten::copy_" ||
         (op.hasKernelForDispatchKey(c10::DispatchKey::CPU) && !name.starts_with("aten::is_") &&
          !op.hasTag(at::Tag::inplace_view) &&
          std::ranges::none_of(op.schema().arguments(), is_viewed));
}

std::unique_ptr<at::ObserverContext> look_at_operator(const at::RecordFunction& call) {
  std::vector<Tensor> tensors;
  for (const c10::IValue& input : call.inputs()) {
    if (input.isTensor() && input.toTensor().defined()) tensors.push_back(input.toTensor());
    if (input.isTensorList()) std::ranges::copy(input.toTensorVector(), back_inserter(tensors));
  }
  const auto name = call.operator_name();
  const auto op = name ? c10::Dispatcher::singleton().findOp(*name) : std::nullopt;
  const auto is_on_host = [](const Tensor& tensor) {
    return tensor.defined() && tensor.is_cpu() && tensor.has_storage();
  };
  if (!op || !std::ranges::all_of(tensors, is_on_host) || !touches_values(*op)) return nullptr;
  const auto lock = Timeline::instance().lock();
  for (const Tensor& tensor : tensors) {
    for (const Download& download : transfers().downloads) {
      if (!download.region.overlaps(addresses_of(tensor))) continue;
      Timeline::instance().report("the host used memory that " + name_of(download.when.queue) +
                                  " had not finished copying from the device");
    }
  }
  return nullptr;
}

}  // namespace

Region region_of(const Tensor& tensor) {
  const std::size_t element = tensor.element_size();
  const std::size_t begin = static_cast<std::size_t>(tensor.storage_offset()) * element;
  if (tensor.numel() == 0 || tensor.is_non_overlapping_and_dense())
    return {begin, begin + tensor.nbytes()};
  Region region{begin, begin + element, {}, element};
  for (std::int64_t axis = 0; axis < tensor.dim(); ++axis) {
    const auto size = static_cast<std::size_t>(tensor.size(axis));
    const std::size_t stride = static_cast<std::size_t>(tensor.stride(axis)) * element;
    if (stride > 0) region.axes.push_back({size, stride});
    region.end += (size - 1) * stride;
  }
  return region;
}

void begin_upload(Queue queue, const Tensor& source, bool goes_on) {
  Timeline& timeline = Timeline::instance();
  const Region region = addresses_of(source);
  for (Download& download : transfers().downloads) {
    if (!download.region.overlaps(region)) continue;
    if (timeline.has_waited(queue, download.when)) {
      download.arrive();
    } else {
      timeline.report(name_of(queue) + " read host memory that " + name_of(download.when.queue) +
                      " had not finished writing");
    }
  }
  // CUDA gathers a tensor with gaps before the call returns.
  if (!goes_on || !region.axes.empty()) return;
  Upload upload{timeline.now(queue), region, source.storage().getWeakStorageImpl(),
                source.const_data_ptr()};
  upload.hash = hash_of(upload);
  transfers().uploads.push_back(std::move(upload));
}

void begin_download(Queue queue, const Tensor& target, const Tensor& values) {
  Timeline& timeline = Timeline::instance();
  auto& [uploads, downloads, watch] = transfers();
  const Region region = addresses_of(target);
  uploads.remove_if([&](const Upload& upload) {
    if (!upload.region.overlaps(region)) return false;
    if (!check(upload) && !timeline.has_waited(queue, upload.when)) {
      timeline.report(name_of(queue) + " wrote to host memory that " + name_of(upload.when.queue) +
                      " was still copying to the device");
    }
    return true;
  });
  const Tensor unready = at::empty_like(target);
  std::memset(unready.storage().mutable_data(), poison, unready.storage().nbytes());
  target.copy_(unready);
  downloads.push_back({timeline.now(queue), region, target, values});
  if (watch != at::INVALID_CALLBACK_HANDLE) return;
  watch = at::addGlobalCallback(at::RecordFunctionCallback(look_at_operator)
                                    .needsInputs(true)
                                    .scopes({at::RecordScope::FUNCTION}));
}

void check_uploads() { transfers().uploads.remove_if(check); }

}  // namespace hookproof::device
