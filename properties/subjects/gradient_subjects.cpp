#include "properties/subjects/gradient_subjects.h"

#include <torch/version.h>

#include "properties/subjects/device.h"
#include "properties/subjects/gradient_rig.h"

namespace hookproof {
namespace {

using torch::Tensor;

using hookchain::GradientFunction;

/// Calls `watch` with the function itself, or with a small closure that uses its capture after
/// calling it, as a user's lambda might.
template <class Watch>
GradientApi::Remove with_closure(GradientFunction function, bool small, const Watch& watch) {
  if (!small) return watch(std::move(function));
  const auto kept = std::make_shared<GradientFunction>(std::move(function));
  auto remove = watch([pointer = kept.get()](const Tensor& gradient) {
    GradientFunction* const before = pointer;
    Tensor result = GradientFunction(*before)(gradient);
    if (*static_cast<GradientFunction* const volatile*>(&pointer) != before) {
      throw std::runtime_error("the hook's closure was freed while it ran");
    }
    return result;
  });
  return [remove, kept] { remove(); };
}

GradientApi::Remove watch_with_hookchain(const Tensor& tensor, GradientFunction function,
                                         bool /*small*/) {
  return [handle = hookchain::on_gradient(tensor, std::move(function))] { handle.remove(); };
}

GradientApi::Remove watch_with_libtorch(const Tensor& tensor, GradientFunction function,
                                        bool small) {
  return with_closure(std::move(function), small, [&](auto closure) -> GradientApi::Remove {
    return [tensor, id = tensor.register_hook(std::move(closure))] { tensor.remove_hook(id); };
  });
}

class GradientLibrary : public Library, public Rigs {
 public:
  GradientLibrary(Vocabulary words, GradientApi api)
      : words_(std::move(words)), api_(std::move(api)) {}

  [[nodiscard]] Versions versions() const override { return {{"libtorch", TORCH_VERSION}}; }
  [[nodiscard]] Traits traits() const override { return {}; }
  std::unique_ptr<Subject> build(const std::vector<Layer>& /*layers*/) override { return nullptr; }
  void start(const std::string& name) override { device_ = open_device(name); }

  [[nodiscard]] Vocabulary vocabulary() const override { return words_; }
  std::unique_ptr<Rig> rig(Family /*family*/, const std::vector<Module>& modules) override {
    return make_gradient_rig(modules, device_, api_);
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

std::unique_ptr<Rig> make_hookchain_gradient_rig(const std::vector<Module>& modules,
                                                 c10::Device device) {
  return make_gradient_rig(modules, device, {watch_with_hookchain});
}

std::unique_ptr<Library> load_libtorch() {
  Vocabulary words = tensor_hook_vocabulary();
  words.insert("removal-is-live");
  return std::make_unique<GradientLibrary>(words, GradientApi{watch_with_libtorch});
}

std::unique_ptr<Library> load_unguarded_pack() {
  const auto without_version = [](const Tensor& tensor) { return tensor.variable_data(); };
  return std::make_unique<GradientLibrary>(hookchain_gradient_vocabulary(),
                                           GradientApi{watch_with_hookchain, without_version});
}

}  // namespace hookproof
