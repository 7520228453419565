#include "hookchain/gradient.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>

#include <algorithm>
#include <mutex>
#include <ostream>

#include "tensor_memory.h"
#include "tensors.h"

namespace hookchain {

struct detail::GradientHook {
  explicit GradientHook(GradientFunction given)
      : function_(std::make_shared<const GradientFunction>(std::move(given))) {}

  /// Returns null once the hook is removed. A function that was returned earlier stays valid.
  std::shared_ptr<const GradientFunction> get(bool remove = false) {
    const std::lock_guard lock(mutex_);
    return remove ? std::exchange(function_, nullptr) : function_;
  }

 private:
  std::mutex mutex_;
  std::shared_ptr<const GradientFunction> function_;
};

namespace {

namespace autograd = torch::autograd;
using at::Tensor;
using detail::GradientHook;
using detail::Layout;

/// An in-place change cuts a view's node out of the graph. So a hook on a view is also put on
/// the base's node, and the version counter that they share decides which of the two runs.
struct Viewing {
  explicit Viewing(const Tensor& tensor)
      : counter(autograd::impl::version_counter(tensor)),
        version(counter.current_version()),
        view(tensor),
        base(tensor._base()) {}
  [[nodiscard]] bool changed() const { return counter.current_version() != version; }

  c10::VariableVersion counter;
  std::uint32_t version;
  Layout view;
  Layout base;
};

Tensor replaced(const GradientFunction& function, const Tensor& gradient) {
  Tensor result = function(gradient);
  if (!result.defined()) return gradient;
  if (result.sizes() != gradient.sizes() || result.scalar_type() != gradient.scalar_type() ||
      result.device() != gradient.device()) {
    throw std::logic_error(
        "hookchain: a gradient hook changed the gradient's shape, type or device");
  }
  return result;
}

struct Attachment {
  std::shared_ptr<GradientHook> hook;
  /// Marks a module's hook, which runs after the tensor's own hooks. Among module hooks the newest
  /// runs first, because it is the furthest downstream.
  bool last = false;
  std::uint32_t output = 0;
  std::shared_ptr<const Viewing> viewing{};
  bool on_base = false;

  [[nodiscard]] Tensor run(const GradientFunction& function, const Tensor& gradient) const {
    if (viewing && viewing->changed() != on_base) return gradient;
    if (!on_base) return replaced(function, gradient);
    const auto& [sizes, strides, offset] = viewing->view;
    Tensor whole =
        gradient.new_empty_strided(viewing->base.sizes, viewing->base.strides).copy_(gradient);
    const Tensor part = whole.as_strided(sizes, strides, offset - viewing->base.offset);
    const Tensor seen = part.clone();
    if (const Tensor result = replaced(function, seen); !result.is_same(seen)) part.copy_(result);
    return whole;
  }
};

/// Runs all of hookchain's hooks on one node. LibTorch's own list cannot be edited while it runs.
class Dispatcher : public autograd::FunctionPreHook {
 public:
  void add(Attachment attachment) {
    const std::lock_guard lock(mutex_);
    std::erase_if(attachments_, [](const Attachment& other) { return !other.hook->get(); });
    attachments_.insert(std::ranges::find(attachments_, true, &Attachment::last),
                        std::move(attachment));
  }

  autograd::variable_list operator()(const autograd::variable_list& given) override {
    std::vector<std::pair<Attachment, std::shared_ptr<const GradientFunction>>> due;
    {
      const std::lock_guard lock(mutex_);
      for (const Attachment& attachment : attachments_)
        due.emplace_back(attachment, attachment.hook->get());
    }
    autograd::variable_list gradients = given;
    for (const auto& [attachment, function] : due) {
      Tensor& gradient = gradients[attachment.output];
      if (function && gradient.defined()) gradient = attachment.run(*function, gradient);
    }
    return gradients;
  }

 private:
  std::mutex mutex_;
  std::vector<Attachment> attachments_;
};

Dispatcher& dispatcher_in(std::vector<std::unique_ptr<autograd::FunctionPreHook>>& hooks) {
  for (const auto& hook : hooks) {
    if (auto* found = dynamic_cast<Dispatcher*>(hook.get())) return *found;
  }
  return static_cast<Dispatcher&>(*hooks.emplace_back(std::make_unique<Dispatcher>()));
}

void put(const autograd::Edge& edge, Attachment attachment) {
  attachment.output = edge.input_nr;
  dispatcher_in(edge.function->tensor_pre_hooks()).add(std::move(attachment));
}

/// The position in the autograd graph that a tensor had when this object was made.
class Spot {
 public:
  explicit Spot(const Tensor& tensor) : edge_(autograd::impl::gradient_edge(tensor)) {
    if (!tensor.is_view() || tensor._base().is_leaf() || tensor._base().dtype() != tensor.dtype())
      return;
    viewing_ = std::make_shared<const Viewing>(tensor);
    base_edge_ = autograd::impl::gradient_edge(Tensor(tensor._base()));
  }

  /// A view that was made with gradients off claims to require one, but is in no graph.
  static bool exists_for(const Tensor& tensor) {
    return tensor.requires_grad() && autograd::impl::gradient_edge(tensor).is_valid();
  }

  /// Ignores later in-place changes, unless the tensor has been changed already.
  void settle() {
    if (viewing_ && !viewing_->changed()) viewing_.reset();
  }

  std::shared_ptr<GradientHook> watch(GradientFunction function, bool last = false) const {
    auto hook = std::make_shared<GradientHook>(std::move(function));
    put(edge_, {hook, last, 0, viewing_});
    if (viewing_) put(base_edge_, {hook, last, 0, viewing_, true});
    return hook;
  }

 private:
  autograd::Edge edge_;
  autograd::Edge base_edge_;
  std::shared_ptr<const Viewing> viewing_;
};

class BackwardHook final : public AroundHook {
 public:
  explicit BackwardHook(BackwardFunction function)
      : function_(std::make_shared<const BackwardFunction>(std::move(function))) {}

  void around(Call& call, const Inner& inner) override {
    const auto arguments = detail::argument_tensors(call);
    Tensor input;
    std::optional<Spot> entry;
    if (at::GradMode::is_enabled() && !arguments.empty() && Spot::exists_for(*arguments.front())) {
      // The view adds a node that only this call's gradient passes through.
      input = *arguments.front() = arguments.front()->view_as(*arguments.front());
      entry.emplace(input);
    }
    inner();
    const auto outputs = detail::output_tensors(call);
    if (!at::GradMode::is_enabled() || outputs.empty() || !Spot::exists_for(*outputs.front()))
      return;
    const Spot exit(*outputs.front());
    if (!entry) {
      exit.watch(
          [function = function_](const Tensor& gradient) {
            (*function)({}, gradient);
            return Tensor();
          },
          true);
      return;
    }
    const auto kept = std::make_shared<Tensor>();
    const bool passes_through = outputs.front()->is_alias_of(input);
    if (!passes_through) entry->settle();
    // A gradient that bypassed the output, as in a second derivative, is left unchanged.
    entry->watch(
        [function = function_, kept](const Tensor& gradient) {
          const Tensor of_output = std::exchange(*kept, {});
          return of_output.defined() ? (*function)(gradient, of_output) : Tensor();
        },
        passes_through);
    exit.watch(
        [kept](const Tensor& gradient) {
          *kept = gradient;
          return Tensor();
        },
        true);
  }

  void print(std::ostream& stream) const override { stream << "backward(lambda)"; }

 private:
  std::shared_ptr<const BackwardFunction> function_;
};

}  // namespace

bool GradientHandle::remove() const {
  const auto hook = hook_.lock();
  return hook && hook->get(true);
}

GradientHandle on_gradient(const Tensor& tensor, GradientFunction function) {
  if (!tensor.defined() || !tensor.requires_grad() || !function) {
    throw std::invalid_argument(
        "hookchain: a gradient hook needs a function, and a tensor that requires a gradient");
  }
  if (!Spot::exists_for(tensor)) {
    throw std::invalid_argument(
        "hookchain: no gradient can reach this tensor, because it is a view that was made with "
        "gradients off. Make the view with gradients on, or hook its base.");
  }
  // The first register_hook on a leaf clears the leaf's hooks, so trigger that before adding ours.
  if (tensor.is_leaf() && autograd::impl::hooks(tensor).empty()) {
    tensor.remove_hook(tensor.register_hook([](const Tensor&) {}));
  }
  return GradientHandle(Spot(tensor).watch(std::move(function)));
}

std::shared_ptr<Hook> backward(BackwardFunction function) {
  return std::make_shared<BackwardHook>(std::move(function));
}

}  // namespace hookchain
