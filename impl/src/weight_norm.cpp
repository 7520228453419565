#include <torch/types.h>

#include <algorithm>
#include <mutex>
#include <unordered_map>

#include "chain.h"
#include "hookchain/stock.h"
#include "tensor_memory.h"
#include "walk.h"
#include "weight.h"

namespace hookchain {
namespace {

using at::Tensor;
using detail::Lease;
using detail::same_values;
using detail::Untracked;
using torch::nn::Module;
using Named = torch::OrderedDict<std::string, Tensor>;

/// Returns a tensor with the shape, type and device of `model`, whose values cannot be used.
Tensor unusable_like(const Tensor& model) {
  Tensor tensor = model.new_empty({0});
  c10::TensorImpl& own = *tensor.unsafeGetTensorImpl();
  own.set_sizes_contiguous(model.sizes());
  own.release_storage_and_set_meta_custom_data_ptr_error_msg_(
      "hookchain: under weight_norm, a module's `weight` has values only during its calls. Use its "
      "parameters weight_g and weight_v, or use `weight` inside a hookchain::PlainWeights.");
  return tensor;
}

/// Gives the module `parameters`, followed by its own but for those of its weight. LibTorch cannot
/// unregister a parameter, so this assigns to the base class, which holds nothing but the tables.
///
/// `original` may have empty places, such as that of a bias which a layer does without. LibTorch
/// does not list those, and yet clone() needs them. So we start from it if it has the same tensors.
void replace_weight(Module& module, Named parameters, Module original) {
  for (const auto& [name, tensor] : module.named_parameters(/*recurse=*/false).pairs()) {
    if (name != "weight" && name != "weight_g" && name != "weight_v")
      parameters.insert(name, tensor);
  }
  const Named buffers = module.named_buffers(/*recurse=*/false);
  const auto are_same = [](const Named& one, const Named& other) {
    return one.size() == other.size() && std::ranges::all_of(one, [&](const auto& item) {
             return other.contains(item.key()) && other[item.key()].is_same(item.value());
           });
  };
  Module next = std::move(original);
  for (const auto& child : next.named_children()) next.unregister_module(child.key());
  if (!are_same(parameters, next.named_parameters()) || !are_same(buffers, next.named_buffers())) {
    next = Module(module.name());
    for (const auto& item : parameters)
      next.register_parameter(item.key(), item.value(), item->requires_grad());
    for (const auto& item : buffers) next.register_buffer(item.key(), item.value());
  }
  next.train(module.is_training());  // The children come later, and so keep their own modes.
  for (const auto& child : module.named_children())
    next.register_module(child.key(), child.value());
  module = std::move(next);
}

/// One module's weight, as a magnitude and a direction. Thread-safe.
class SplitWeight {
 public:
  SplitWeight(Module& module, Tensor& member, std::int64_t dim)
      : module_(module), member_(member), dim_(dim), direction_(member), original_(module) {
    const Untracked untracked(direction_);
    magnitude_ = length().set_requires_grad(direction_.requires_grad());
    // A hook that is older than this one moves the direction, and knows nothing of the magnitude.
    parts_ = {detail::Weight::of(direction_), detail::Weight::of(magnitude_)};
    parts_.front()->lead(parts_.back());
    show_parts();
  }

  void call(const Inner& inner) {
    const std::lock_guard lock(mutex_);
    if (joins_ > 0) return inner();
    Lease afterwards;
    afterwards.add([this] {
      // The product must not stay behind on a device, and a module may be calling itself.
      if (--calls_ == 0) member_ = unusable_like(direction_);
    });
    if (calls_++ > 0) return inner();
    detail::WriteWatch watch((member_ = product()).storage());
    const auto writes = watch.count();
    inner();
    TORCH_CHECK(
        (watch.is_of(member_) && watch.count() == writes) || same_values(member_, product()),
        "hookchain: the forward of ", module_.name(),
        " writes to its weight, as an Embedding with max_norm does. That write cannot be "
        "kept under weight_norm.");
  }

  /// Makes the direction the whole weight, until split() has been called as often as this. Its own
  /// memory is left alone, because a tied module or a graph may be using that.
  void join() {
    const std::lock_guard lock(mutex_);
    const Untracked untracked(direction_);
    if (joins_ == 0) {
      joined_ = product();
      own_memory_ = direction_.variable_data();
      was_trainable_ = direction_.requires_grad();
      direction_.set_data(joined_.clone());
      replace_weight(module_, {{"weight", direction_}}, original_);
      member_ = direction_;
    }
    ++joins_;
  }

  /// With `for_good`, the weight stays whole, and goes back into its own memory.
  void split(bool for_good) {
    const std::lock_guard lock(mutex_);
    const Untracked untracked(direction_);
    is_removed_ = is_removed_ || for_good;
    if (--joins_ > 0) return;
    const Tensor joined = std::exchange(joined_, {});
    const Tensor own = std::exchange(own_memory_, {});
    const bool fits = own.dtype() == direction_.dtype() && own.device() == direction_.device() &&
                      own.sizes() == direction_.sizes();
    const bool is_changed = !fits || !same_values(joined, direction_);
    const Tensor whole = direction_.variable_data();
    if (fits) direction_.set_data(own);
    // If there is nothing to write, a graph that has saved the weight stays valid.
    if (fits && (is_changed || is_removed_) && !same_values(own, whole)) direction_.copy_(whole);
    if (is_removed_) return;
    if (is_changed) magnitude_.set_data(length());
    if (was_trainable_ != direction_.requires_grad()) magnitude_.set_requires_grad(!was_trainable_);
    show_parts();
  }

 private:
  [[nodiscard]] Tensor length() const { return at::norm_except_dim(direction_, 2, dim_); }

  /// A direction whose length is zero, or too large for its type, is taken as it is. A zero row
  /// then gets the gradient that it would with no hook, and has a direction after one step.
  [[nodiscard]] Tensor product() const {
    const Tensor now = length();
    const Tensor is_usable = now.isfinite() & (now != 0);
    const Tensor scale = magnitude_.to(now.device()) / at::where(is_usable, now, 1);
    return direction_ * at::where(is_usable, scale, 1);
  }

  void show_parts() {
    replace_weight(module_, {{"weight_g", magnitude_}, {"weight_v", direction_}}, original_);
    member_ = unusable_like(direction_);
  }

  Module& module_;
  Tensor& member_;
  std::int64_t dim_;
  Tensor direction_;
  Tensor magnitude_;
  detail::Weights parts_;
  /// A copy of the base class, from before the split.
  Module original_;

  std::recursive_mutex mutex_;
  int calls_ = 0;
  int joins_ = 0;
  bool is_removed_ = false;
  /// What join() has given the direction, and how the direction was before.
  Tensor joined_;
  Tensor own_memory_;
  bool was_trainable_ = false;
};

/// It runs inside all other hooks, because those may have to move or convert the two parts first.
class WeightNorm : public AroundHook, public detail::RunsInnermost {
 public:
  WeightNorm(Tensor* (*weight_of)(Module&), std::int64_t dim) : weight_of_(weight_of), dim_(dim) {}

  void attach(Module& module) override {
    Tensor* weight = weight_of_(module);
    TORCH_CHECK(weight, "hookchain: this weight_norm is for another type than ", module.name());
    const auto parameters = module.named_parameters(/*recurse=*/false);
    TORCH_CHECK(parameters.contains("weight"), "hookchain: ", module.name(),
                " has no parameter 'weight' to normalise");
    TORCH_CHECK(parameters["weight"].is_same(*weight), "hookchain: the member `weight` of ",
                module.name(), " is not its parameter of that name. Tie weights with set_data().");
    TORCH_CHECK(dim_ >= -1 && dim_ < weight->dim(), "hookchain: the weight of ", module.name(),
                " has no dimension ", dim_);
    const auto split = std::make_shared<SplitWeight>(module, *weight, dim_);
    const std::lock_guard lock(mutex_);
    weights_[&module] = split;
  }

  void detach(Module& module) noexcept override {
    Lease ending;
    ending.add([weight = of(module)] {
      weight->join();
      weight->split(/*for_good=*/true);
    });
    const std::lock_guard lock(mutex_);
    weights_.erase(&module);
  }

  void around(Call& call, const Inner& inner) override { of(call.module())->call(inner); }
  void print(std::ostream& stream) const override { stream << "weight_norm(dim=" << dim_ << ")"; }

  std::shared_ptr<SplitWeight> of(const Module& module) {
    const std::lock_guard lock(mutex_);
    return weights_.at(&module);
  }

 private:
  Tensor* (*weight_of_)(Module&);
  std::int64_t dim_;
  std::mutex mutex_;
  std::unordered_map<const Module*, std::shared_ptr<SplitWeight>> weights_;
};

/// One scope must not walk through the modules while another rebuilds their tables.
std::mutex scopes_mutex;

}  // namespace

std::shared_ptr<Hook> detail::weight_norm(Tensor* (*weight_of)(Module&), std::int64_t dim) {
  return std::make_shared<WeightNorm>(weight_of, dim);
}

PlainWeights::PlainWeights(Module& root) {
  const std::lock_guard lock(scopes_mutex);
  auto lease = std::make_shared<Lease>();
  for (const auto& hooks : detail::registries_under(root)) {
    for (const std::string& name : hooks->names()) {
      const auto norm = std::dynamic_pointer_cast<WeightNorm>(hooks->find(name));
      if (!norm) continue;
      const auto weight = norm->of(hooks->module());
      weight->join();
      // The registry keeps the module alive.
      lease->add([weight, hooks] { weight->split(/*for_good=*/false); });
    }
  }
  lease_ = std::move(lease);
}

PlainWeights::~PlainWeights() {
  const std::lock_guard lock(scopes_mutex);
  lease_.reset();
}

}  // namespace hookchain
