#include "properties/subjects/libtorch/subject.h"

#include <torch/version.h>

#include <algorithm>
#include <functional>

#include "properties/subjects/torch_common/device.h"
#include "properties/subjects/torch_common/gradient_subject.h"

namespace hookproof {
namespace {

using torch::Tensor;

using hookchain::GradientFunction;

GradientApi::Remove watch_with_hookchain(const Tensor& tensor, GradientFunction function,
                                         const GradientApi::Alarm& /*alarm*/) {
  return [handle = hookchain::on_gradient(tensor, std::move(function))] { handle.remove(); };
}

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
  // A closure of one pointer, like many a user's lambda, lives in the list's own memory. This one
  // notices that the list has moved by comparing addresses, so it never reads what has been freed.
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

class GradientLibrary : public Library, public StatementLibrary {
 public:
  GradientLibrary(Vocabulary words, GradientApi api)
      : words_(std::move(words)), api_(std::move(api)) {}

  [[nodiscard]] Versions versions() const override { return {{"libtorch", TORCH_VERSION}}; }
  [[nodiscard]] Traits traits() const override { return {}; }
  std::unique_ptr<Subject> build(const std::vector<Layer>& /*layers*/) override { return nullptr; }
  void start(const std::string& name) override { device_ = open_device(name); }

  [[nodiscard]] Vocabulary vocabulary() const override { return words_; }
  std::unique_ptr<StatementSubject> build_for(Family /*family*/, const std::vector<Module>& modules) override {
    return make_gradient_subject(modules, device_, api_);
  }

 private:
  Vocabulary words_;
  GradientApi api_;
  c10::Device device_ = c10::kCPU;
};

}  // namespace

Vocabulary hookchain_gradient_vocabulary() {
  Vocabulary words = tensor_hook_vocabulary();
  words.insert({"watch-module", "pack", "by", "endpack"});
  return words;
}

std::unique_ptr<StatementSubject> make_hookchain_gradient_rig(const std::vector<Module>& modules,
                                                 c10::Device device) {
  return make_gradient_subject(modules, device, {watch_with_hookchain});
}

std::unique_ptr<Library> load_libtorch() {
  Vocabulary words = tensor_hook_vocabulary();
  words.insert({"removal-is-live", "view-hooks-stay-behind"});
  return std::make_unique<GradientLibrary>(words, GradientApi{watch_with_libtorch});
}

std::unique_ptr<Library> load_unguarded_pack() {
  const auto without_version = [](const Tensor& tensor) { return tensor.variable_data(); };
  return std::make_unique<GradientLibrary>(hookchain_gradient_vocabulary(),
                                           GradientApi{watch_with_hookchain, without_version});
}

}  // namespace hookproof
