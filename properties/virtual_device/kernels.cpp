// The virtual device's operators. Its memory is really host memory, so each operator runs the CPU
// kernel directly on it, and the result equals the CPU's bit for bit.
#include <ATen/EmptyTensor.h>
#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/resize_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/COW.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/library.h>

#include <cstring>

#include "backend.h"
#include "boxed.h"
#include "generator.h"
#include "transfers.h"

namespace hookproof::device {
namespace {

using at::IntArrayRef;
using at::Tensor;
using c10::Device;
using std::optional;

constexpr c10::DispatchKeySet keys(c10::DispatchKey::PrivateUse1);

Block* block_of(const Tensor& tensor) {
  return Timeline::instance().block_at(tensor.storage().data());
}

/// Returns a CPU tensor over `storage`, with the sizes, strides and offset of `tensor`.
Tensor laid_out_as(const Tensor& tensor, c10::Storage storage) {
  Tensor host = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
  host.unsafeGetTensorImpl()->set_sizes_and_strides(tensor.sizes(), tensor.strides(),
                                                    tensor.storage_offset());
  host._set_conj(tensor.is_conj());
  host._set_neg(tensor.is_neg());
  return host;
}

/// Returns a CPU tensor over the same memory. If a kernel grows it, it gets new host memory.
Tensor on_host(const Tensor& tensor, const void* data) {
  TORCH_CHECK(data || tensor.numel() == 0,
              "illegal memory access: the tensor's storage has been resized to nothing");
  void* memory = const_cast<void*>(data);
  const auto keep = [](void* /*memory*/) {};
  return laid_out_as(tensor, {c10::Storage::use_byte_size_t(),
                              tensor.storage().nbytes(),
                              {memory, memory, keep, c10::kCPU},
                              c10::GetCPUAllocator(),
                              true});
}

/// Asking for a writable pointer gives a copy-on-write tensor memory of its own, as on any device.
Tensor writable_on_host(const Tensor& tensor) {
  return on_host(tensor, tensor.storage().mutable_data());
}

/// Some kernels, such as BatchNorm's, write to an argument although their schema does not say so.
/// The host's view of a copy-on-write argument is therefore made so too, which shows such a write.
class CopyOnWrite {
 public:
  void watch(const Tensor& tensor, const Tensor& host) {
    if (!holds_for(tensor)) return;
    c10::impl::cow::lazy_clone_storage(*host.storage().unsafeGetStorageImpl());
    watched_.emplace_back(tensor, host);
  }
  void pass_writes_on() const {
    for (const auto& [tensor, host] : watched_) {
      if (!holds_for(host)) tensor.storage().mutable_data();
    }
  }

 private:
  static bool holds_for(const Tensor& tensor) {
    return c10::impl::cow::is_cow_data_ptr(tensor.storage().data_ptr());
  }
  std::vector<std::pair<Tensor, Tensor>> watched_;
};

/// One operator's execution on the device's current stream. It holds the timeline's lock.
class Work {
 public:
  explicit Work(Device device) : guard_(device), queue_(current_queue(device)) {
    timeline_.submit(queue_);
  }

  /// Returns the tensor as a CPU tensor, or NaNs if this stream has not waited for its writer.
  Tensor read(const Tensor& tensor) {
    Block* block = block_of(tensor);
    if (!block || timeline_.read(queue_, *block, region_of(tensor)))
      return on_host(tensor, tensor.storage().data());
    const c10::Storage spoilt(c10::Storage::use_byte_size_t(), tensor.storage().sym_nbytes(),
                              c10::GetCPUAllocator(), true);
    std::memset(spoilt.mutable_data(), poison, spoilt.nbytes());
    return laid_out_as(tensor, spoilt);
  }

  /// Records a write to `tensor`. `host` is the kernel's result, which is copied in if necessary.
  void write(const Tensor& tensor, const Tensor& host) {
    if (host.const_data_ptr() != tensor.const_data_ptr() || host.sizes() != tensor.sizes() ||
        host.strides() != tensor.strides()) {
      const Tensor result = host.clone();
      at::native::resize_(tensor, host.sizes(), std::nullopt);
      writable_on_host(tensor).copy_(result);
    }
    if (Block* block = block_of(tensor)) timeline_.write(queue_, *block, region_of(tensor));
  }

  Tensor upload(const Tensor& host) {
    if (!host.defined()) return host;
    Tensor tensor = at::empty_like(host, host.options().device(guard_.current_device()));
    write(tensor, writable_on_host(tensor).copy_(host));
    return tensor;
  }

  void finish() { timeline_.wait_on_host(timeline_.mark(queue_)); }
  [[nodiscard]] Queue queue() const { return queue_; }

 private:
  Timeline& timeline_ = Timeline::instance();
  std::unique_lock<std::recursive_mutex> lock_ = timeline_.lock();
  /// The CPU's kernels do the device's work here, so they are no use of host memory.
  at::DisableRecordFunctionGuard unwatched_;
  c10::DeviceGuard guard_;
  Queue queue_;
};

/// Returns the arguments' device. As on CUDA, scalars and lists of indices may stay on the host.
Device common_device(const c10::FunctionSchema& schema, c10::IValue* arguments) {
  optional<Device> common;
  for (std::size_t i = 0; i < schema.arguments().size(); ++i) {
    change_tensors(arguments[i], [&](const Tensor& tensor) {
      const bool is_index = schema.arguments()[i].name() == "indices" && arguments[i].isList();
      if (tensor.is_cpu() && (tensor.dim() == 0 || is_index)) return tensor;
      TORCH_CHECK(!common || *common == tensor.device(),
                  "Expected all tensors to be on the same device, but ", schema.name(),
                  " was given ", common.value_or(tensor.device()), " and ", tensor.device());
      common = tensor.device();
      return tensor;
    });
  }
  return common.value_or(Device(type));
}

/// The engine knows the first words of this message for a limit of hookproof's.
void lack(const c10::OperatorHandle& op, torch::jit::Stack* /*stack*/) {
  TORCH_CHECK(false, "the virtual device lacks the operator ", op.schema().name(),
              " for these tensors");
}

void point_to_host(c10::IValue& argument) {
  if (argument.isDevice()) argument = Device(c10::kCPU);
  if (argument.isGenerator() && argument.toGenerator().defined())
    argument = host_generator_of(argument.toGenerator());
}

void run_on_host(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::FunctionSchema& schema = op.schema();
  const std::size_t count = schema.arguments().size();
  c10::IValue* arguments = &*(stack->end() - static_cast<std::ptrdiff_t>(count));
  Work work(common_device(schema, arguments));

  std::vector<std::pair<Tensor, Tensor>> changed;
  CopyOnWrite lazy;
  // A host tensor does not own its memory, and the stack may have been the only owner.
  std::vector<Tensor> owners;
  for (std::size_t i = 0; i < count; ++i) {
    const c10::AliasInfo* alias = schema.arguments()[i].alias_info();
    if (alias && !alias->isWrite()) lack(op, stack);
    point_to_host(arguments[i]);
    change_tensors(arguments[i], [&](const Tensor& tensor) {
      if (tensor.is_cpu()) return tensor;
      if (alias) tensor.storage().mutable_data();
      Tensor host = work.read(owners.emplace_back(tensor));
      if (alias) changed.emplace_back(tensor, host);
      lazy.watch(tensor, host);
      return host;
    });
  }
  try {
    optional<DrawsOnDevice> draws;
    if (op.hasTag(at::Tag::nondeterministic_seeded)) draws.emplace();
    op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  } catch (const c10::NotImplementedError&) {
    lack(op, stack);
  }
  for (const auto& [tensor, host] : changed) work.write(tensor, host);
  lazy.pass_writes_on();

  bool tells_host = op.hasTag(at::Tag::dynamic_output_shape);
  for (std::size_t i = stack->size() - schema.returns().size(); i < stack->size(); ++i) {
    c10::IValue& result = (*stack)[i];
    tells_host = tells_host || result.isScalar();
    change_tensors(result, [&](const Tensor& host) {
      const auto given = std::find_if(changed.begin(), changed.end(),
                                      [&](const auto& pair) { return pair.second.is_same(host); });
      return given == changed.end() ? work.upload(host) : given->first;
    });
  }
  if (tells_host) work.finish();
}

/// Each device's current stream waits for the other's.
void meet(Device one, Device other) {
  Timeline& timeline = Timeline::instance();
  const auto lock = timeline.lock();
  timeline.wait(current_queue(one), timeline.mark(current_queue(other)));
  timeline.wait(current_queue(other), timeline.mark(current_queue(one)));
}

/// As on CUDA, a copy to or from the host blocks the host unless it is `non_blocking`. A copy into
/// pageable host memory always blocks.
Tensor copy(const Tensor& from, const Tensor& to, bool non_blocking) {
  const bool between_devices = !from.is_cpu() && !to.is_cpu();
  if (between_devices) meet(from.device(), to.device());
  Work work(from.is_cpu() ? to.device() : from.device());
  const Tensor source = from.is_cpu() ? from : work.read(from);
  if (from.is_cpu() && is_pinned(from.const_data_ptr()))
    begin_upload(work.queue(), from, non_blocking);
  if (!to.is_cpu()) {
    work.write(to, writable_on_host(to).copy_(source));
    if (between_devices) meet(from.device(), to.device());
    if (!between_devices && !non_blocking) work.finish();
  } else if (non_blocking && is_pinned(to.const_data_ptr())) {
    begin_download(work.queue(), laid_out_as(to, to.storage()), source.clone());
  } else {
    work.finish();
    laid_out_as(to, to.storage()).copy_(source);
  }
  return to;
}

Tensor empty(IntArrayRef size, optional<at::ScalarType> dtype, optional<at::Layout> /*layout*/,
             optional<Device> device, optional<bool> /*pinned*/,
             optional<at::MemoryFormat> format) {
  const c10::DeviceGuard guard(device.value_or(Device(type)));
  return at::detail::empty_generic(size, allocator(), keys, c10::dtype_or_default(dtype), format);
}

Tensor empty_strided(IntArrayRef size, IntArrayRef stride, optional<at::ScalarType> dtype,
                     optional<at::Layout> /*layout*/, optional<Device> device,
                     optional<bool> /*pinned*/) {
  const c10::DeviceGuard guard(device.value_or(Device(type)));
  return at::detail::empty_strided_generic(size, stride, allocator(), keys,
                                           c10::dtype_or_default(dtype));
}

const Tensor& resize(const Tensor& tensor, IntArrayRef size, optional<at::MemoryFormat> format) {
  const c10::DeviceGuard guard(tensor.device());
  return at::native::resize_(tensor, size, format);
}

void record_stream(Tensor& tensor, c10::Stream stream) {
  c10::impl::VirtualGuardImpl(type).recordDataPtrOnStream(tensor.storage().data_ptr(), stream);
}

/// The operator's CPU counterpart takes the same arguments.
void convolve(const c10::OperatorHandle& /*op*/, torch::jit::Stack* stack) {
  static const auto op = c10::Dispatcher::singleton().findSchemaOrThrow("aten::convolution", "");
  run_on_host(op, stack);
}

/// The CPU's operator also takes the bias's sizes, which are optional.
void convolve_backward(const c10::OperatorHandle& /*op*/, torch::jit::Stack* stack) {
  static const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::convolution_backward", "");
  constexpr std::ptrdiff_t arguments_after_weight = 7;
  stack->insert(stack->end() - arguments_after_weight, c10::IValue());
  run_on_host(op, stack);
}

/// For any other device than the CPU, torch may pass these operators tensors of different layouts.
void normalise_groups(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  for (std::size_t i = stack->size() - op.schema().arguments().size(); i < stack->size(); ++i)
    change_tensors((*stack)[i], [](const Tensor& tensor) { return tensor.contiguous(); });
  run_on_host(op, stack);
}

/// Mixtures of experts count their tokens with this. CUDA takes integers, and the CPU does not.
Tensor histogram(const Tensor& values, std::int64_t bins, const at::Scalar& least,
                 const at::Scalar& most) {
  const Tensor host = values.is_floating_point() ? values.cpu() : values.cpu().to(at::kDouble);
  return host.histc(bins, least, most).to(values.options());
}

Tensor with_bias(const Tensor& gates, const optional<Tensor>& bias) {
  return bias && bias->defined() ? gates + *bias : gates;
}

/// Recurrent layers call these two on any accelerator, and the CPU has neither. The last result is
/// for the backward operator, which is not needed here, since autograd sees the steps.
std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor& input, const Tensor& hidden,
                                             const Tensor& cell, const optional<Tensor>& input_bias,
                                             const optional<Tensor>& hidden_bias) {
  const auto gates = (with_bias(input, input_bias) + with_bias(hidden, hidden_bias)).chunk(4, 1);
  const Tensor next = gates[1].sigmoid() * cell + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * next.tanh(), next, input.new_empty({0})};
}

std::tuple<Tensor, Tensor> gru_cell(const Tensor& input, const Tensor& hidden, const Tensor& state,
                                    const optional<Tensor>& input_bias,
                                    const optional<Tensor>& hidden_bias) {
  const auto in = with_bias(input, input_bias).chunk(3, 1);
  const auto own = with_bias(hidden, hidden_bias).chunk(3, 1);
  const Tensor proposed = (in[2] + own[2] * (in[0] + own[0]).sigmoid()).tanh();
  return {(state - proposed) * (in[1] + own[1]).sigmoid() + proposed, input.new_empty({0})};
}

/// Lets `set_data` move a parameter between the host and the device, as it can with CUDA.
bool can_take_data(const Tensor& self, const Tensor& from) {
  const auto is_dense = [](const Tensor& tensor) {
    return (tensor.is_cpu() || tensor.is_privateuseone()) && tensor.layout() == at::kStrided;
  };
  return is_dense(self) && is_dense(from);
}

template <void (*kernel)(const c10::OperatorHandle&, torch::jit::Stack*)>
torch::CppFunction boxed() {
  return torch::CppFunction::makeFromBoxedFunction<kernel>();
}

}  // namespace

TORCH_LIBRARY_IMPL(_, PrivateUse1, library) { library.fallback(boxed<run_on_host>()); }

TORCH_LIBRARY_IMPL(_, SparsePrivateUse1, library) { library.fallback(boxed<lack>()); }
TORCH_LIBRARY_IMPL(_, SparseCsrPrivateUse1, library) { library.fallback(boxed<lack>()); }
TORCH_LIBRARY_IMPL(_, QuantizedPrivateUse1, library) { library.fallback(boxed<lack>()); }
TORCH_LIBRARY_IMPL(_, NestedTensorPrivateUse1, library) { library.fallback(boxed<lack>()); }

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  namespace native = at::native;
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("_copy_from", copy);
  library.impl("record_stream", record_stream);
  library.impl("_has_compatible_shallow_copy_type", can_take_data);
  library.impl("histc", histogram);
  library.impl("convolution_overrideable", boxed<convolve>());
  library.impl("convolution_backward_overrideable", boxed<convolve_backward>());
  // The composite implementations round differently from the CPU kernels, and want other layouts.
  library.impl("native_layer_norm", boxed<run_on_host>());
  library.impl("native_group_norm", boxed<normalise_groups>());
  library.impl("native_group_norm_backward", boxed<normalise_groups>());
  library.impl("_thnn_fused_lstm_cell", lstm_cell);
  library.impl("_thnn_fused_gru_cell", gru_cell);

  library.impl("as_strided", native::as_strided_tensorimpl);
  library.impl("view", native::view);
  library.impl("_reshape_alias", native::_reshape_alias);
  library.impl("unfold", native::unfold);
  library.impl("view_as_real", native::view_as_real);
  library.impl("view_as_complex", native::view_as_complex);
  library.impl("is_set_to", native::is_set_to);
  library.impl("set_.source_Tensor", native::set_tensor_);
  library.impl("set_.source_Storage", static_cast<Tensor& (*)(Tensor&, at::Storage)>(native::set_));
  library.impl("set_.source_Storage_storage_offset", native::set_storage_cpu_);
}

// Without these, autograd would take its usual kernels first.
TORCH_LIBRARY_IMPL(aten, AutogradPrivateUse1, library) {
  library.impl("_thnn_fused_lstm_cell", lstm_cell);
  library.impl("_thnn_fused_gru_cell", gru_cell);
  library.impl("_has_compatible_shallow_copy_type", can_take_data);
}

}  // namespace hookproof::device
