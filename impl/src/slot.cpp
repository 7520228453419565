#include "hookchain/detail/slot.h"

#include <optional>
#include <tuple>

namespace hookchain::detail {
/// A type of our own, for which AnyModule's member template can be specialised.
struct PlaceholderKey {
  std::unique_ptr<Erased>* placeholder = nullptr;
};
}  // namespace hookchain::detail

// AnyModule's placeholder is private, but a specialisation of a member template can reach it.
template <>
hookchain::detail::PlaceholderKey
torch::nn::AnyModule::forward<hookchain::detail::PlaceholderKey>() {
  return {&content_};
}

namespace hookchain::detail {
namespace {

using at::Tensor;
using torch::nn::AnyValue;

/// Calls `visit` with the boxed value if it has a common tensor type, and otherwise with the box.
template <class Visit>
void unbox(AnyValue& box, const Visit& visit) {
  const auto offer = [&](auto* value) {
    if (value) visit(*value);
    return value != nullptr;
  };
  using Pair = std::tuple<Tensor, Tensor>;
  if (!offer(box.try_get<Tensor>()) && !offer(box.try_get<std::optional<Tensor>>()) &&
      !offer(box.try_get<Pair>()) && !offer(box.try_get<std::optional<Pair>>()) &&
      !offer(box.try_get<std::tuple<Tensor, Pair>>()) &&
      !offer(box.try_get<std::vector<Tensor>>())) {
    visit(box);
  }
}

class BoxedFrame final : public Call {
 public:
  BoxedFrame(Erased& placeholder, Boxes arguments)
      : Call(*placeholder.ptr()), placeholder_(placeholder), arguments_(std::move(arguments)) {}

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

  void run_forward() override { set(placeholder_.forward(Boxes(arguments_))); }

  void run_inner(std::span<const Link> links) override {
    BoxedFrame inner(placeholder_, arguments_);
    dispatch(links, inner);
    set(inner.take_output());
  }

  void set(AnyValue output) {
    output_.clear();
    output_.push_back(std::move(output));
  }

  Erased& placeholder_;
  Boxes arguments_;
  /// Has at most one element. std::optional does not work with AnyValue's catch-all constructor.
  c10::SmallVector<AnyValue, 1> output_;
};

class UntypedSlot final : public Erased, public Interception {
 public:
  explicit UntypedSlot(Interception interception)
      : Erased(typeid(UntypedSlot)), Interception(std::move(interception)) {}

  AnyValue forward(Boxes&& arguments) override {
    return registry->empty() ? replaced->forward(std::move(arguments))
                             : run_boxed(std::move(arguments));
  }
  std::shared_ptr<torch::nn::Module> ptr() override { return replaced->ptr(); }
  [[nodiscard]] std::unique_ptr<Erased> copy() const override {
    return std::make_unique<UntypedSlot>(*this);
  }
  [[nodiscard]] std::unique_ptr<Erased> clone_module(
      std::optional<torch::Device> device) const override {
    return replaced->clone_module(device);
  }
};

}  // namespace

std::unique_ptr<Erased>& placeholder_of(torch::nn::AnyModule& module) {
  return *module.forward<PlaceholderKey>().placeholder;
}

AnyValue Interception::run_boxed(Boxes&& arguments) const {
  BoxedFrame frame(*replaced, std::move(arguments));
  Access::run(*registry, frame);
  return frame.take_output();
}

void intercept(torch::nn::AnyModule& module) {
  std::unique_ptr<Erased>& placeholder = placeholder_of(module);
  if (dynamic_cast<Interception*>(placeholder.get())) return;
  auto slot = std::make_unique<UntypedSlot>(Interception{nullptr, Access::of(module.ptr())});
  slot->replaced = std::move(placeholder);
  placeholder = std::move(slot);
}

const std::type_info& held_type(torch::nn::AnyModule& module) {
  const auto* slot = dynamic_cast<Interception*>(placeholder_of(module).get());
  return slot ? slot->replaced->type_info : module.type_info();
}

std::shared_ptr<Erased> original_of(std::unique_ptr<Erased> placeholder) {
  const auto* slot = dynamic_cast<Interception*>(placeholder.get());
  Erased* original = slot ? slot->replaced.get() : placeholder.get();
  return {std::shared_ptr<Erased>(std::move(placeholder)), original};
}

}  // namespace hookchain::detail
