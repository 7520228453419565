// What lets a weight be trained, and be returned from its module, while it shows a temporary.
//
// For the length of the call, a trainable tensor is no leaf. It is the output of a node that takes
// its gradient to where the weight is stored. So the graph never needs the temporary again.
#include <ATen/TensorOperators.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/where.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "hookchain/gradient.h"
#include "weight.h"

namespace hookchain::detail {
namespace {

namespace autograd = torch::autograd;
using at::Tensor;

/// Says that `temporary` has been computed from `weight`.
struct StandsFor : autograd::Function<StandsFor> {
  static Tensor forward(autograd::AutogradContext* context, const Tensor& weight,
                        const Tensor& temporary) {
    context->saved_data["device"] = weight.device();
    context->saved_data["type"] = weight.scalar_type();
    return temporary.variable_data();
  }
  static autograd::variable_list backward(autograd::AutogradContext* context,
                                          const autograd::variable_list& gradients) {
    auto& saved = context->saved_data;
    return {gradients[0].to(saved["device"].toDevice(), saved["type"].toScalarType()), Tensor()};
  }
};

/// Tensor::grad() would warn during a call, when the tensor is no leaf.
Tensor* gradient_of(const Tensor& tensor) {
  auto* meta = autograd::impl::get_autograd_meta(tensor);
  return meta && meta->grad_.defined() ? &meta->grad_ : nullptr;
}

Tensor same_part(const Tensor& whole, const Tensor& part) {
  return whole.as_strided(part.sizes(), part.strides(), part.storage_offset());
}

}  // namespace

/// Lives as long as a view of a temporary that a module has returned. A write to that view is meant
/// for the weight.
struct Weight::ReturnedView {
  std::weak_ptr<Weight> weight;
  std::function<Tensor()> remake;
  Tensor part;
  c10::VariableVersion counter;
  std::uint32_t version = 0;
};

bool Weight::has_gradient() const {
  return expects_gradient_ || std::ranges::any_of(tensors_, gradient_of);
}

void Weight::move_gradients() {
  if (restores_ > 0) return;
  for (const Tensor& tensor : tensors_) {
    if (Tensor* gradient = gradient_of(tensor)) *gradient = gradient->to(stored_.device(), type_);
  }
}

void Weight::show(bool records_graph) {
  const Form own{stored_.device(), type_};
  const bool keeps_accumulators = std::exchange(accumulates_as_, own) == own;
  for (const Tensor& tensor : tensors_) {
    auto* meta = autograd::impl::get_autograd_meta(tensor);
    if (!meta || !meta->requires_grad_) {
      tensor.set_data(shown_);
      continue;
    }
    // set_data forgets the accumulator. All uses of a weight in one graph must lead to the same
    // one, which is also the one that torch::autograd::grad looks for.
    const auto point_at = [&](const Tensor& data, bool keeps_accumulator) {
      const auto accumulator = meta->grad_accumulator_;
      tensor.set_data(data);
      if (keeps_accumulator) meta->grad_accumulator_ = accumulator;
    };
    meta->grad_fn_ = nullptr;
    decltype(meta->grad_fn_) node;
    if (records_graph && !shown_.is_same(stored_) && !tensor.is_inference()) {
      // A new accumulator takes its device and type from the tensor.
      point_at(at::empty({}, stored_.options().dtype(type_)).expand(stored_.sizes()),
               keeps_accumulators);
      connect(tensor);
      node = std::exchange(meta->grad_fn_, nullptr);
    }
    point_at(shown_, keeps_accumulators || node);
    meta->grad_fn_ = node;
  }
}

void Weight::connect(const Tensor& tensor) {
  const c10::AutoGradMode recording(true);
  const Tensor output = StandsFor::apply(tensor, shown_);
  on_gradient(output, [link = weak_from_this(),
                       due = Form{stored_.device(), type_}](const Tensor&) {
    const auto self = link.lock();
    if (!self) return Tensor();
    self->update([&] { self->expects_gradient_ = true; });
    TORCH_CHECK((due == Form{self->stored_.device(), self->type_}),
                "hookchain: a weight was moved or converted between the forward and the backward "
                "pass. Run the forward again.");
    return Tensor();
  });
  autograd::impl::set_gradient_edge(tensor, autograd::impl::gradient_edge(output));
}

std::function<Tensor()> Weight::remaker() {
  const auto rounding = is_shown_rounded_ ? std::optional(storage_type_) : std::nullopt;
  return [self = shared_from_this(), rounding, options = shown_.options(),
          sizes = shown_.sizes().vec(), strides = shown_.strides().vec()] {
    const Tensor there = self->stored_.to(options.device());
    return at::empty_strided(sizes, strides, options).copy_(rounding ? there.to(*rounding) : there);
  };
}

Unpack Weight::pack(const Tensor& saved) {
  const std::lock_guard lock(mutex_);
  if (shown_.is_same(stored_) || !saved.has_storage() || !saved.is_alias_of(shown_) ||
      saved.dtype() != shown_.dtype()) {
    return {};
  }
  return [this, remake = remaker(), counter = autograd::impl::version_counter(saved),
          version = saved._version(), sizes = saved.sizes().vec(), strides = saved.strides().vec(),
          offset = saved.storage_offset()] {
    TORCH_CHECK(
        counter.current_version() == version,
        "hookchain: a weight that the backward pass needs was changed in place after the forward");
    Tensor whole;
    update([&] { whole = remake(); });
    return whole.as_strided(sizes, strides, offset);
  };
}

void Weight::release_into(Tensor& output) {
  const std::lock_guard lock(mutex_);
  if (shown_.is_same(stored_) || !output.has_storage() || !output.is_alias_of(shown_)) return;
  // The output may be the module's own tensor, which is about to show something else.
  if (output.grad_fn() && c10::GradMode::is_enabled()) {
    output = output.alias();
    return;
  }
  output = output.variable_data();
  if (output.is_inference() || output.dtype() != shown_.dtype()) return;

  struct Keeper final : c10::BackendMeta {
    ~Keeper() override {
      Lease ending;
      if (const auto weight = view->weight.lock()) ending.add([weight] { weight->update([] {}); });
    }
    std::shared_ptr<ReturnedView> view;
  };
  const auto keeper = c10::make_intrusive<Keeper>();
  keeper->view = std::make_shared<ReturnedView>(
      ReturnedView{weak_from_this(), remaker(), same_part(shown_, output),
                   autograd::impl::version_counter(output)});
  returned_.push_back(keeper->view);
  output.unsafeGetTensorImpl()->set_backend_meta(keeper);
}

void Weight::take_changes_from(ReturnedView& view) {
  if (std::exchange(view.version, view.counter.current_version()) == view.counter.current_version())
    return;
  const Tensor before = view.remake();
  const Tensor after = view.remake();
  same_part(after, view.part).copy_(view.part);
  // The view may show rounded values, so only the elements that were written are taken from it.
  adopt(at::where(after == before, with_exact_values(stored_).to(after.options()), after));
}

}  // namespace hookchain::detail
