// Runs autograd statements on LibTorch. Each subject supplies its own way to hook a tensor.
#pragma once

#include <torch/torch.h>

#include <functional>
#include <memory>

#include "hookchain/hookchain.h"
#include "hookproof/adapter.h"
#include "properties/engine/subject/statement_subject.h"

namespace hookproof {

struct GradientApi {
  using Remove = std::function<void()>;
  using Alarm = std::function<void()>;
  /// A hook that adds another comes with an alarm, which the subject calls if it sees that the
  /// hook's memory was freed while the hook ran. For any other hook the alarm is empty.
  std::function<Remove(const torch::Tensor&, hookchain::GradientFunction, Alarm)> watch;
  /// A pack hook that modifies its input modifies `reach(input)`. A seeded fault overrides this.
  std::function<torch::Tensor(const torch::Tensor&)> reach = [](const torch::Tensor& tensor) {
    return tensor;
  };
};

/// Returns the words of the statements that need only tensor hooks. The statements for module hooks
/// and pack scopes always run on hookchain.
Words tensor_hook_words();

std::unique_ptr<StatementSubject> make_gradient_subject(const std::vector<Module>& modules,
                                                        torch::Device device, GradientApi api);

/// Returns a library that supports only the autograd statements.
std::unique_ptr<Library> make_gradient_library(Capabilities capabilities, GradientApi api);

}  // namespace hookproof
