// hookchain's part of the autograd profile.
#pragma once

#include "properties/subjects/torch_common/gradient_subject.h"

namespace hookproof {

inline GradientApi::Remove watch_with_hookchain(const torch::Tensor& tensor,
                                                hookchain::GradientFunction function,
                                                const GradientApi::Alarm& /*alarm*/) {
  return [handle = hookchain::on_gradient(tensor, std::move(function))] { handle.remove(); };
}

inline Words hookchain_gradient_words() {
  Words words = tensor_hook_words();
  words.insert({"watch-module", "pack", "by", "endpack"});
  return words;
}

}  // namespace hookproof
