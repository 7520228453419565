#include "hookchain/stock.h"

#include <torch/types.h>
#include <torch/utils.h>

#include <algorithm>
#include <utility>

#include "module_access.h"
#include "tensors.h"

namespace hookchain {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;

std::vector<Tensor*> output_tensors(Call& call, const char* hook) {
  auto found = detail::output_tensors(call);
  TORCH_CHECK(!found.empty(), "hookchain: ", hook, " finds no tensor in the output of ",
              call.module().name());
  return found;
}

bool has_nan(const std::vector<Tensor*>& tensors) {
  return std::any_of(tensors.begin(), tensors.end(),
                     [](const Tensor* tensor) { return tensor->isnan().any().item<bool>(); });
}

class WeightNorm : public Hook {
 public:
  WeightNorm(Tensor* (*weight_of)(torch::nn::Module&), std::int64_t dim)
      : weight_of_(weight_of), dim_(dim) {}

  void attach(torch::nn::Module& module) override {
    const Tensor* weight = weight_of_(module);
    const auto& parameters = detail::Tables::parameters(module);
    TORCH_CHECK(weight, "hookchain: this weight_norm is for another type than ", module.name());
    TORCH_CHECK(weight->defined() && parameters.contains("weight"), "hookchain: ", module.name(),
                " has no parameter 'weight' to normalise");
    TORCH_CHECK(dim_ >= -1 && dim_ < weight->dim(), "hookchain: the weight of ", module.name(),
                " has no dimension ", dim_);
    const Tensor length = at::norm_except_dim(weight->detach(), 2, dim_);
    // weight_v is the original weight tensor, so modules that are tied to it stay tied.
    replace(
        module, "weight",
        {{"weight_g", length.set_requires_grad(weight->requires_grad())}, {"weight_v", *weight}});
  }

  void pre(Call& call) override { *weight_of_(call.module()) = joined(call.module()); }

  void detach(torch::nn::Module& module) noexcept override {
    const torch::NoGradGuard no_grad;
    const Tensor direction = detail::Tables::parameters(module)["weight_v"];
    direction.set_data(joined(module));
    replace(module, "weight_g", {});
    replace(module, "weight_v", {{"weight", direction}});
    *weight_of_(module) = direction;
  }

  void print(std::ostream& stream) const override { stream << "weight_norm(dim=" << dim_ << ")"; }

 private:
  [[nodiscard]] Tensor joined(torch::nn::Module& module) const {
    const auto& parameters = detail::Tables::parameters(module);
    return at::_weight_norm(parameters["weight_v"], parameters["weight_g"], dim_);
  }

  /// Replaces the parameter `name` with `others`, at the same position.
  static void replace(torch::nn::Module& module, const std::string& name,
                      const std::vector<std::pair<std::string, Tensor>>& others) {
    torch::OrderedDict<std::string, Tensor> rebuilt("Parameter");
    for (const auto& parameter : detail::Tables::parameters(module)) {
      if (parameter.key() != name) {
        rebuilt.insert(parameter.key(), parameter.value());
        continue;
      }
      for (const auto& [key, value] : others) rebuilt.insert(key, value);
    }
    detail::Tables::parameters(module) = std::move(rebuilt);
  }

  Tensor* (*weight_of_)(torch::nn::Module&);
  std::int64_t dim_;
};

}  // namespace

Tensors Capture::outputs() const {
  const std::lock_guard lock(mutex_);
  return outputs_;
}

Tensors Capture::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(outputs_, {});
}

void Capture::post(Call& call) {
  Tensor output = *output_tensors(call, "Capture").front();
  if (keep_ == Keep::copy) output = output.detach().clone();
  const std::lock_guard lock(mutex_);
  outputs_.push_back(std::move(output));
}

void Skip::around(Call& call, const Inner& /*inner*/) {
  if (call.returns<detail::TensorPair>()) {
    call.set_output(detail::TensorPair(call.arg(0), call.arg(1)));
  } else {
    call.set_output(call.arg());
  }
}

struct NanFinder::Shared {
  std::mutex mutex;
  std::optional<Sighting> first;
};

/// An around hook, because an in-place module overwrites its arguments before post could read them.
class NanFinder::Watch : public AroundHook {
 public:
  Watch(NanFinder finder, std::string path) : finder_(std::move(finder)), path_(std::move(path)) {}

  void around(Call& call, const Inner& inner) override {
    if (finder_.first()) return inner();
    const bool in_input = has_nan(detail::argument_tensors(call));
    inner();
    if (!has_nan(output_tensors(call, "NanFinder"))) return;
    const std::lock_guard lock(finder_.shared_->mutex);
    if (!finder_.shared_->first) finder_.shared_->first = {path_, in_input};
  }

  [[nodiscard]] bool stateful() const override { return true; }
  void reset(torch::nn::Module& /*module*/) override {
    const std::lock_guard lock(finder_.shared_->mutex);
    finder_.shared_->first.reset();
  }

 private:
  NanFinder finder_;
  std::string path_;
};

NanFinder::NanFinder() : shared_(std::make_shared<Shared>()) {}

std::function<std::shared_ptr<Hook>(const std::string&)> NanFinder::hooks() const {
  return
      [finder = *this](const std::string& path) { return std::make_shared<Watch>(finder, path); };
}

std::optional<NanFinder::Sighting> NanFinder::first() const {
  const std::lock_guard lock(shared_->mutex);
  return shared_->first;
}

std::shared_ptr<Hook> detail::weight_norm(Tensor* (*weight_of)(torch::nn::Module&),
                                          std::int64_t dim) {
  return std::make_shared<WeightNorm>(weight_of, dim);
}

}  // namespace hookchain
