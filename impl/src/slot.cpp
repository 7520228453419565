#include "hookchain/detail/slot.h"

#include <torch/nn/modules.h>

#include <array>

#include "tensors.h"

namespace hookchain::detail {
/// Takes a slot into an AnyModule, which has no constructor for a placeholder.
struct Carrier : torch::nn::Module {
  int forward() { return 0; }  // NOLINT(readability-convert-member-functions-to-static)
  std::unique_ptr<Erased> slot;
};
}  // namespace hookchain::detail

/// An AnyModule is copied by asking its placeholder for a copy, and this one gives the slot.
template <>
struct torch::nn::AnyModuleHolder<hookchain::detail::Carrier> final : AnyModulePlaceholder {
  explicit AnyModuleHolder(std::shared_ptr<hookchain::detail::Carrier> given)
      : AnyModulePlaceholder(typeid(hookchain::detail::Carrier)), carrier(std::move(given)) {}

  AnyValue forward(std::vector<AnyValue>&& /*arguments*/) override { return AnyValue(0); }
  std::shared_ptr<Module> ptr() override { return carrier; }
  [[nodiscard]] std::unique_ptr<AnyModulePlaceholder> copy() const override {
    return carrier->slot->copy();
  }
  [[nodiscard]] std::unique_ptr<AnyModulePlaceholder> clone_module(
      std::optional<Device> /*device*/) const override {
    return copy();
  }

  std::shared_ptr<hookchain::detail::Carrier> carrier;
};

namespace hookchain::detail {
namespace {

namespace nn = torch::nn;
using at::Tensor;
using nn::AnyModule;
using nn::AnyValue;

thread_local const Interception* latest_to_answer = nullptr;

/// AnyModule takes its arguments one by one, so there is a call for each number of them.
template <class... Taken>
AnyValue forward_boxes(AnyModule& module, Boxes& arguments, Taken&... taken) {
  constexpr std::size_t most_arguments = 16;
  if (arguments.size() == sizeof...(Taken)) return module.any_forward(std::move(taken)...);
  if constexpr (sizeof...(Taken) < most_arguments) {
    return forward_boxes(module, arguments, taken..., arguments[sizeof...(Taken)]);
  } else {
    TORCH_CHECK(false, "hookchain: a child with more than ", most_arguments,
                " arguments must be selected by its type, and be given them all");
  }
}

/// Calls `visit` with the boxed value if it has a common tensor type, and otherwise with the box.
void unbox(AnyValue& box, const auto& visit) {
  if (!visit_tensor_type([&]<class T>(T*) { return box.try_get<T>(); }, visit)) visit(box);
}

class BoxedFrame final : public Call {
 public:
  BoxedFrame(AnyModule& child, Boxes arguments)
      : Call(*child.ptr()), child_(child), arguments_(std::move(arguments)) {}

  [[nodiscard]] std::size_t arity() const override { return arguments_.size(); }
  AnyValue take_output() { return std::move(output_.front()); }

 private:
  static Slot slot_of(AnyValue& box) {
    Slot slot;
    unbox(box, [&](auto& value) { slot = {&value, &typeid(value)}; });
    return slot;
  }

  Slot argument_slot(std::size_t index) override {
    return index < arguments_.size() ? slot_of(arguments_[index]) : Slot{};
  }

  /// The result's type is unknown until the forward has run, so a skipping hook must set a Tensor.
  Slot output_slot() override {
    return output_.empty() ? Slot{nullptr, &typeid(Tensor)} : slot_of(output_.front());
  }

  void store_output(void* value) override {
    if (output_.empty()) output_.emplace_back(Tensor());
    unbox(output_.front(), [&]<class T>(T& held) { held = std::move(*static_cast<T*>(value)); });
  }

  void run_forward() override {
    Boxes copies = arguments_;
    set(forward_boxes(child_, copies));
  }

  void run_inner(std::span<const Link> links) override {
    BoxedFrame inner(child_, arguments_);
    dispatch(links, inner);
    set(inner.take_output());
  }

  void set(AnyValue output) {
    output_.clear();
    output_.push_back(std::move(output));
  }

  AnyModule& child_;
  Boxes arguments_;
  /// Has at most one element. std::optional does not work with AnyValue's catch-all constructor.
  c10::SmallVector<AnyValue, 1> output_;
};

class UntypedSlot final : public Erased, public Interception {
 public:
  explicit UntypedSlot(Interception interception)
      : Erased(typeid(UntypedSlot)), Interception(std::move(interception)) {}

  AnyValue forward(Boxes&& arguments) override {
    return registry->empty() ? forward_boxes(*replaced, arguments)
                             : run_boxed(std::move(arguments));
  }
  std::shared_ptr<torch::nn::Module> ptr() override { return answer(); }
  [[nodiscard]] std::unique_ptr<Erased> copy() const override {
    return std::make_unique<UntypedSlot>(*this);
  }
  [[nodiscard]] std::unique_ptr<Erased> clone_module(
      std::optional<torch::Device> device) const override {
    const auto clone = std::make_shared<AnyModule>(replaced->clone(device));
    return std::make_unique<UntypedSlot>(
        Interception{clone, Access::of(clone->ptr()), clone->ptr()});
  }
};

template <class... Layers>
void intercept_if_among(AnyModule& module) {
  const auto tries = [&]<class Impl>(Impl*) {
    if (module.type_info() == typeid(Impl))
      intercept<Impl>(module, decltype(signature_of(&Impl::forward)){});
  };
  (tries(static_cast<typename Layers::ContainedType*>(nullptr)), ...);
}

}  // namespace

AnyValue Interception::run_boxed(Boxes&& arguments) const {
  BoxedFrame frame(*replaced, std::move(arguments));
  Access::run(*registry, frame);
  return frame.take_output();
}

std::shared_ptr<nn::Module> Interception::answer() const {
  latest_to_answer = this;
  return child;
}

const Interception* slot_in(const AnyModule& module) {
  latest_to_answer = nullptr;
  module.ptr();
  return latest_to_answer;
}

// LibTorch's placeholder has one pointer to the child, and a typed slot has two.
bool has_foreign_slot(const AnyModule& module) {
  const std::weak_ptr child = module.ptr();
  const auto before = child.use_count();
  const AnyModule copy = module;  // NOLINT(performance-unnecessary-copy-initialization)
  return child.use_count() - before > 1;
}

const std::type_info& held_type(const AnyModule& module) {
  const Interception* slot = slot_in(module);
  return slot ? slot->replaced->type_info() : module.type_info();
}

void install(AnyModule& module, const std::function<std::unique_ptr<Erased>(Interception)>& make) {
  const Interception* old = slot_in(module);
  // The first is a copy of LibTorch's placeholder to call, and the second is what may be running.
  const auto kept = std::make_shared<std::array<AnyModule, 2>>();
  kept->front() = old ? *old->replaced : module;
  const auto carrier = std::make_shared<Carrier>();
  carrier->slot = make({{kept, kept->data()}, Access::of(module.ptr()), module.ptr()});
  const AnyModule carrying(carrier);
  kept->back() = std::exchange(module, AnyModule(carrying));
}

void intercept_any(AnyModule& module) {
  // Users reach these by type, to get at their weights.
  intercept_if_among<
      nn::Linear, nn::Bilinear, nn::Conv1d, nn::Conv2d, nn::Conv3d, nn::ConvTranspose1d,
      nn::ConvTranspose2d, nn::ConvTranspose3d, nn::BatchNorm1d, nn::BatchNorm2d, nn::BatchNorm3d,
      nn::InstanceNorm1d, nn::InstanceNorm2d, nn::InstanceNorm3d, nn::LayerNorm, nn::GroupNorm,
      nn::Embedding, nn::EmbeddingBag, nn::PReLU, nn::RNN, nn::LSTM, nn::GRU, nn::RNNCell,
      nn::LSTMCell, nn::GRUCell, nn::MultiheadAttention, nn::TransformerEncoderLayer,
      nn::TransformerDecoderLayer, nn::TransformerEncoder, nn::TransformerDecoder, nn::Transformer>(
      module);
  if (slot_in(module)) return;
  install(module, [](Interception interception) {
    return std::make_unique<UntypedSlot>(std::move(interception));
  });
}

}  // namespace hookchain::detail
