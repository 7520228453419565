// Autocast on the virtual device. An operator that CUDA casts is cast here in the same way.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <set>
#include <span>

#include "backend.h"
#include "boxed.h"

// Their header includes every operator, which would double the time that the device takes to
// compile.
namespace at::autocast {
// NOLINTBEGIN(readability-redundant-declaration)
TORCH_API ScalarType get_autocast_dtype(DeviceType device_type);
TORCH_API Tensor cached_cast(ScalarType to_type, const Tensor& arg, DeviceType device_type);
// NOLINTEND(readability-redundant-declaration)
}  // namespace at::autocast

namespace hookproof::device {
namespace {

using Names = std::set<std::string_view>;

/// Products run in the small type.
bool is_lowered(std::string_view name) {
  static const Names names{"_convolution",
                           "convolution",
                           "prelu",
                           "addmm",
                           "addmv",
                           "addr",
                           "addbmm",
                           "baddbmm",
                           "matmul",
                           "einsum",
                           "mm",
                           "mv",
                           "bmm",
                           "linear",
                           "linalg_vecdot",
                           "linalg_multi_dot",
                           "chain_matmul",
                           "scaled_dot_product_attention",
                           "_scaled_dot_product_flash_attention"};
  return names.contains(name) || name.starts_with("conv") || name.ends_with("_cell");
}

/// These run in the widest type among their arguments. Any other that CUDA casts runs in float32.
bool is_promoted(std::string_view name) {
  static const Names names{"addcdiv", "addcmul",      "atan2",     "bilinear",  "cross",      "dot",
                           "vdot",    "grid_sampler", "index_put", "tensordot", "scatter_add"};
  return names.contains(name);
}

void cast_and_run(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
  constexpr auto own_key = c10::DispatchKey::AutocastPrivateUse1;
  if (!op.hasKernelForDispatchKey(c10::DispatchKey::AutocastCUDA))
    return op.redispatchBoxed(keys.remove(own_key), stack);
  const c10::impl::ExcludeDispatchKeyGuard no_autocast(own_key);
  const std::string_view name = std::string_view(op.schema().name()).substr(sizeof "aten::" - 1);
  TORCH_CHECK(name != "binary_cross_entropy", "binary_cross_entropy is unsafe to autocast");
  const std::span arguments = std::span(*stack).last(op.schema().arguments().size());
  at::ScalarType target = at::autocast::get_autocast_dtype(type);
  for (c10::IValue& argument : arguments) {
    change_tensors(argument, [&](const at::Tensor& tensor) {
      if (!is_lowered(name) && (!is_promoted(name) || tensor.scalar_type() == at::kFloat))
        target = at::kFloat;
      return tensor;
    });
  }
  for (c10::IValue& argument : arguments) {
    change_tensors(argument, [&](const at::Tensor& tensor) {
      return at::autocast::cached_cast(target, tensor, type);
    });
  }
  op.callBoxed(stack);
}

}  // namespace

TORCH_LIBRARY_IMPL(_, AutocastPrivateUse1, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<cast_and_run>());
}

}  // namespace hookproof::device
