#include "properties/subjects/libtorch/subject.h"

#include <algorithm>
#include <functional>

#include "properties/subjects/torch_common/gradient_subject.h"

namespace hookproof {
namespace {

using hookchain::GradientFunction;
using torch::Tensor;

/// Whether the address is inside one of the elements of a tensor's list of hooks.
bool holds(const torch::autograd::hooks_list& list, const void* address) {
  return std::ranges::any_of(list, [&](const auto& hook) {
    return std::less_equal<const void*>()(&hook, address) &&
           std::less<const void*>()(address, &hook + 1);
  });
}

GradientApi::Remove watch_with_libtorch(const Tensor& tensor, GradientFunction function,
                                        GradientApi::Alarm alarm) {
  if (!alarm) {
    return [tensor, id = tensor.register_hook(std::move(function))] { tensor.remove_hook(id); };
  }
  // A closure that captures one pointer, as many users' lambdas do, is stored inside the hook list.
  // This one compares addresses to detect a reallocation, so it never reads freed memory.
  struct Watch : std::enable_shared_from_this<Watch> {
    GradientFunction function;
    GradientApi::Alarm alarm;
    std::shared_ptr<torch::autograd::hooks_list> list;
  };
  const auto watch = std::make_shared<Watch>();
  const auto id = tensor.register_hook([pointer = watch.get()](const Tensor& gradient) {
    const auto own = pointer->shared_from_this();
    const void* const closure = static_cast<const void*>(&pointer);
    const bool was_in_list = holds(*own->list, closure);
    Tensor result = own->function(gradient);
    if (was_in_list && !holds(*own->list, closure)) own->alarm();
    return result;
  });
  watch->function = std::move(function);
  watch->alarm = std::move(alarm);
  watch->list = torch::autograd::impl::get_autograd_meta(tensor)->cpp_hooks_list_;
  return [tensor, id, watch] { tensor.remove_hook(id); };
}

}  // namespace

void register_libtorch(std::vector<CatalogueEntry>& subjects) {
  const auto load = [] {
    const StatementDialect dialect{.view_hooks_stay_behind = true, .removal_is_live = true};
    return make_gradient_library({tensor_hook_words(), dialect}, {watch_with_libtorch});
  };
  subjects.push_back({.name = "libtorch",
                      .summary = "LibTorch's own Tensor::register_hook",
                      .load = load,
                      .known = {HOOKPROOF_KNOWN "/libtorch"}});
}

}  // namespace hookproof
