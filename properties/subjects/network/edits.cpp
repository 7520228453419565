// The lines of a network with `is_edited`, which do what users do to a model between its calls.
#include <torch/optim.h>
#include <torch/serialize.h>
#include <torch/utils.h>

#include <algorithm>
#include <array>
#include <set>
#include <sstream>

#include "hookchain/stock.h"
#include "properties/subjects/network/subject.h"
#include "properties/subjects/network/threads.h"

namespace hookproof {
namespace {

namespace optim = torch::optim;
using Weights = std::vector<at::Tensor>;

constexpr double rate = 1.0 / 256;
/// A `load` gives the weights of a fresh build, each made a sixteenth larger.
constexpr double loaded_scale = 1.0625;

std::unique_ptr<optim::Optimizer> make_optimizer(const std::string& kind, const Weights& weights) {
  if (kind == "adagrad") return std::make_unique<optim::Adagrad>(weights, rate);
  if (kind == "rmsprop") return std::make_unique<optim::RMSprop>(weights, rate / 16);
  return std::make_unique<optim::AdamW>(weights, rate);
}

void change(at::Tensor tensor, const Statement& line, double value) {
  if (line.has("data")) tensor = tensor.data();
  if (line.has("zeros")) {
    (tensor.dim() > 0 ? tensor[0] : tensor).zero_();
  } else if (line["by"] == "pointer" && tensor.is_cpu() && tensor.scalar_type() == at::kFloat) {
    *tensor.data_ptr<float>() = static_cast<float>(value);
  } else {
    while (tensor.dim() > 0) tensor = tensor[0];
    tensor.fill_(value);
  }
}

/// Saves one model to a file in memory, and loads that into the other.
void save_and_load(const torch::nn::Module& from, torch::nn::Module& to) {
  std::stringstream file;
  torch::serialize::OutputArchive output;
  from.save(output);
  output.save_to(file);
  torch::serialize::InputArchive input;
  input.load_from(file);
  to.load(input);
}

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

// These optimizers round differently on a GPU, and a toggle may keep a weight on the host while the
// twin has it on the device. So a weight that is on a device is updated through a copy on the host.
void NetworkSubject::fit(const Statement& line, Observations& observations) {
  constexpr int steps = 2;
  {
    // An optimizer's state stays on its device, and a toggle may move weights at its next call.
    const torch::NoGradGuard no_grad;
    call(line, observations);
  }
  const Weights weights = untied_parameters(root());
  Weights on_host;
  for (const at::Tensor& weight : weights)
    on_host.push_back(weight.is_cpu() ? weight : weight.detach().cpu());
  const auto stepper = make_optimizer(line["by"], on_host);
  for (int step = 0; step < steps; ++step) {
    root().zero_grad();
    backpropagate(line, observations);
    const torch::NoGradGuard no_grad;
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (weights[i].grad().defined()) on_host[i].mutable_grad() = weights[i].grad().cpu();
    }
    stepper->step();
    for (std::size_t i = 0; i < weights.size(); ++i) {
      if (!weights[i].is_same(on_host[i])) weights[i].copy_(on_host[i]);
    }
  }
  root().zero_grad();
}

void NetworkSubject::note_displacement() {
  const auto is_away = [&](const auto& named) { return named.second.device() != home(); };
  if (!on_.empty() && std::ranges::any_of(tensors_of(root()), is_away)) is_displaced_ = true;
}

void NetworkSubject::write(const Statement& line) {
  seed("write");
  // If the line replaces the tensors, the new ones are those of a fresh build with the same names.
  std::map<std::string, at::Tensor> others;
  if (replaces_tensors(line)) others = tensors_of(*build_alike().root);
  // Each value is new, and is exact in every floating type of 16 bits.
  const double value = 1 + ++writes_ / 64.0;
  const torch::NoGradGuard no_grad;
  const auto buffers = root().named_buffers();
  for (auto& [name, tensor] : tensors_of(root())) {
    if (!tensor.is_floating_point() || tensor.numel() == 0) continue;
    // A buffer may be a variance, and one of zero would magnify every rounding error.
    if (line.has("zeros") && buffers.contains(name)) continue;
    const at::Tensor& source = others.contains(name) ? others.at(name) : tensor;
    const at::Tensor changed = replaces_tensors(line) ? source.to(tensor.device()).clone() : tensor;
    change(changed, line, value);
    if (line["by"] == "set-data") tensor.set_data(changed);
    if (line["by"] != "load") continue;
    std::stringstream file;
    torch::save(changed, file);
    torch::load(tensor, file);
  }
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
  root().to(home());
  for (const at::Tensor& weight : root().parameters()) {  // LibTorch leaves the gradients behind.
    if (weight.grad().defined()) weight.mutable_grad() = weight.grad().to(home());
  }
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
