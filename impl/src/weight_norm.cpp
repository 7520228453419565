#include <torch/types.h>
#include <torch/utils.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "chain.h"
#include "hookchain/stock.h"
#include "module_access.h"
#include "module_watch.h"
#include "weight.h"

namespace hookchain {
namespace {

using at::Tensor;
using detail::Lease;
using detail::ModuleEvent;
using detail::Tables;
using torch::nn::Module;

/// Replaces the parameter `name` with `others`, at the same position.
void replace(Module& module, const std::string& name,
             const std::vector<std::pair<std::string, Tensor>>& others) {
  torch::OrderedDict<std::string, Tensor> rebuilt("Parameter");
  for (const auto& parameter : Tables::parameters(module)) {
    if (parameter.key() != name) {
      rebuilt.insert(parameter.key(), parameter.value());
      continue;
    }
    for (const auto& [key, value] : others) rebuilt.insert(key, value);
  }
  Tables::parameters(module) = std::move(rebuilt);
}

/// It runs inside all other hooks, because those may have to move or convert the two parts first.
class WeightNorm : public Hook, public detail::RunsInnermost {
 public:
  WeightNorm(Tensor* (*weight_of)(Module&), std::int64_t dim) : weight_of_(weight_of), dim_(dim) {}

  void attach(Module& module) override {
    const Tensor* weight = weight_of_(module);
    TORCH_CHECK(weight, "hookchain: this weight_norm is for another type than ", module.name());
    TORCH_CHECK(weight->defined() && Tables::parameters(module).contains("weight"),
                "hookchain: ", module.name(), " has no parameter 'weight' to normalise");
    TORCH_CHECK(dim_ >= -1 && dim_ < weight->dim(), "hookchain: the weight of ", module.name(),
                " has no dimension ", dim_);
    const auto watcher = [this, &module](const ModuleEvent& event, const auto& inner) {
      go_round(module, event, inner);
    };
    Lease watching = detail::watch(module, watcher, /*is_innermost=*/true);
    detail::run_watched(module, {ModuleEvent::Kind::edit}, [&] { split(module, {}); });
    const std::lock_guard lock(mutex_);
    watching_[&module] = std::move(watching);
  }

  void detach(Module& module) noexcept override {
    Lease joining;
    joining.add(
        [&] { detail::run_watched(module, {ModuleEvent::Kind::edit}, [&] { join(module); }); });
    const std::lock_guard lock(mutex_);
    watching_.erase(&module);
  }

  void pre(Call& call) override { *weight_of_(call.module()) = joined(call.module()); }
  void post(Call& call) override { unwind(call); }
  /// If the direction is offloaded or cast, its product must not stay behind on the device.
  void unwind(Call& call) noexcept override {
    const Tensor& direction = Tables::parameters(call.module())["weight_v"];
    if (detail::Weight::is_on_loan(direction)) *weight_of_(call.module()) = direction;
  }

  void print(std::ostream& stream) const override { stream << "weight_norm(dim=" << dim_ << ")"; }

 private:
  [[nodiscard]] Tensor joined(Module& module) const {
    const auto& parameters = Tables::parameters(module);
    return at::_weight_norm(parameters["weight_v"], parameters["weight_g"], dim_);
  }

  /// weight_v is the original tensor, so modules that are tied to it stay tied. If `magnitude` is
  /// defined it becomes weight_g, since an optimizer may hold it.
  void split(Module& module, Tensor magnitude) const {
    const Tensor weight = Tables::parameters(module)["weight"];
    Tensor length = at::norm_except_dim(weight.detach(), 2, dim_);
    if (magnitude.defined()) magnitude.set_data(length);
    if (!magnitude.defined()) magnitude = length.set_requires_grad(weight.requires_grad());
    replace(module, "weight", {{"weight_g", magnitude}, {"weight_v", weight}});
  }

  /// Returns what was weight_g.
  Tensor join(Module& module) const {
    const torch::NoGradGuard no_grad;
    Tensor magnitude = Tables::parameters(module)["weight_g"];
    const Tensor direction = Tables::parameters(module)["weight_v"];
    direction.set_data(joined(module));
    replace(module, "weight_g", {});
    replace(module, "weight_v", {{"weight", direction}});
    *weight_of_(module) = direction;
    return magnitude;
  }

  /// A clone gets the plain weight, and a file gets it beside the two parts. Either form loads.
  void go_round(Module& module, const ModuleEvent& event,
                const std::function<void()>& inner) const {
    Lease afterwards;
    if (event.only_reads()) {
      const torch::NoGradGuard no_grad;
      auto& parameters = Tables::parameters(module);
      Tensor weight = joined(module).set_requires_grad(parameters["weight_v"].requires_grad());
      const auto own = std::make_shared<std::decay_t<decltype(parameters)>>(parameters);
      std::swap(parameters, *own);  // The table itself is kept, with the addresses of its items.
      afterwards.add([&parameters, own] { parameters = std::move(*own); });
      parameters.insert("weight", std::move(weight));
      if (event.kind == ModuleEvent::Kind::clone) {
        for (const char* part : {"weight_g", "weight_v"}) replace(module, part, {});
      }
    } else if (event.archive && std::ranges::count(event.archive->keys(), "weight_g") == 0) {
      afterwards.add([this, &module, magnitude = join(module)] { split(module, magnitude); });
    }
    inner();
  }

  Tensor* (*weight_of_)(Module&);
  std::int64_t dim_;
  std::mutex mutex_;
  std::unordered_map<const Module*, Lease> watching_;
};

}  // namespace

std::shared_ptr<Hook> detail::weight_norm(Tensor* (*weight_of)(Module&), std::int64_t dim) {
  return std::make_shared<WeightNorm>(weight_of, dim);
}

}  // namespace hookchain
