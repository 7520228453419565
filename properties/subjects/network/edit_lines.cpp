// The lines of a network with `is_edited`, which do what users do to a model between its calls.
#include <algorithm>
#include <array>
#include <set>

#include "hookchain/stock.h"
#include "properties/subjects/network/edits.h"
#include "properties/subjects/network/subject.h"
#include "properties/subjects/network/threads.h"

namespace hookproof {
namespace {

/// A `load` gives the weights of a fresh build, each made a sixteenth larger.
constexpr double loaded_scale = 1.0625;

/// Under weight norm, a user who forgets the PlainWeights must get an error and not a wrong model.
/// So we forget it first, and what comes of that is compared unless it is an error.
void try_without_plain_weights(torch::nn::Module& root, const std::function<void()>& work) {
  try {
    work();
  } catch (const c10::Error&) {
    const hookchain::PlainWeights plain(root);
    work();
  }
}

}  // namespace

void NetworkSubject::note_displacement() {
  const auto is_away = [&](const auto& named) { return named.second.device() != home(); };
  if (!on_.empty() && std::ranges::any_of(tensors_of(root()), is_away)) is_displaced_ = true;
}

void NetworkSubject::write(const Statement& line) {
  seed("write");
  std::map<std::string, at::Tensor> others;
  if (replaces_tensors(line)) others = tensors_of(*build_alike().root);
  // Each value is new, and is exact in every floating type of 16 bits.
  write_to(root(), line, 1 + ++writes_ / 64.0, others);
}

void NetworkSubject::read() {
  const hookchain::PlainWeights plain(root());
  keep_tensors("read", root());
}

void NetworkSubject::copy() {
  try_without_plain_weights(root(), [&] { keep_tensors("copied", *root().clone()); });
}

void NetworkSubject::load() {
  root().zero_grad();  // A load moves the weights to the file's device, and not their gradients.
  seed("");
  const detail::AnyModel other = build_alike();
  std::set<const void*> scaled;  // A tied weight has several names.
  for (const at::Tensor& weight : other.root->parameters()) {
    if (weight.is_floating_point() && scaled.insert(weight.unsafeGetTensorImpl()).second)
      weight.data().mul_(loaded_scale);
  }
  try_without_plain_weights(root(), [&] { save_and_load(*other.root, root()); });
}

void NetworkSubject::save() {
  const detail::AnyModel loaded = build_alike();
  try_without_plain_weights(root(), [&] {
    save_and_load(root(), *loaded.root);
    keep_tensors("saved", *loaded.root);
  });
}

void NetworkSubject::place(const Statement& line) {
  is_placed_ = !line.has("back");
  if (line.has("bare")) root().zero_grad();
  move_with_gradients(root(), home());
}

bool NetworkSubject::convert(const std::string& target) {
  const bool is_move = target == "device" || target == "host";
  if (is_move && is_displaced_ && is_placed_ != (target == "device")) {
    refusal_ = "a toggle keeps the weights there already, so it could not notice this move";
    return false;
  }
  root().zero_grad();  // LibTorch would leave the gradients in the old type and place.
  if (is_move) {
    is_placed_ = target == "device";
    root().to(home());
  } else {
    root().to(*(type_ = target == "double" ? at::kDouble : at::kFloat));
  }
  return true;
}

detail::AnyModel NetworkSubject::build_alike() const {
  detail::AnyModel model = build();
  model.root->to(home());
  if (type_) model.root->to(*type_);
  return model;
}

void NetworkSubject::keep_tensors(const std::string& kind, const torch::nn::Module& other,
                                  const std::string& prefix) {
  const auto own = tensors_of(root());
  for (const auto& [name, tensor] : tensors_of(other)) {
    // It may be where a toggle keeps the model's own tensor, or where that would be with no toggle.
    const bool is_beside = tensor.device() == home() ||
                           (own.contains(name) && tensor.device() == own.at(name).device());
    results_->tensors[kind][prefix + name] = kept(tensor);
    results_->texts[kind][prefix + name] =
        c10::str("a ", tensor.scalar_type(), " tensor", is_beside ? "" : " on another device");
  }
}

void NetworkSubject::copy_in_two_threads(const Statement& line) {
  std::array<std::shared_ptr<torch::nn::Module>, 2> copies;
  const auto copying = [&](std::size_t side) {
    return [&, side] {
      const hookchain::PlainWeights plain(root());
      copies.at(side) = root().clone();
    };
  };
  overlap({copying(0), line.number("first")}, {copying(1), line.number("second")}, network_.device);
  const hookchain::PlainWeights plain(root());
  keep_tensors("copied", *copies[0], "the first copy's ");
  keep_tensors("copied", *copies[1], "the second copy's ");
}

}  // namespace hookproof
