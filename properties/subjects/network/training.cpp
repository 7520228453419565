// The lines that train a network in C++. They mean what those of Python's _network/training.py do.
#include <ATen/ATen.h>
#include <torch/autograd.h>
#include <torch/optim/sgd.h>
#include <torch/serialize.h>
#include <torch/utils.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <sstream>

#include "properties/subjects/network/subject.h"

namespace hookproof {
namespace {

namespace optim = torch::optim;

/// With powers of two, every device rounds SGD's update alike. Most updates are then too small for
/// a 16-bit type, so they show whether the exact weights get them.
constexpr double rate = 1.0 / 256;
constexpr double momentum = 0.5;
constexpr double largest_norm = 0.25;

/// Puts a model in training mode for as long as it lives.
class InTraining {
 public:
  explicit InTraining(torch::nn::Module& root) {
    for (const auto& module : root.modules()) modes_.emplace_back(module, module->is_training());
    root.train();
  }
  InTraining(const InTraining&) = delete;
  InTraining& operator=(const InTraining&) = delete;
  ~InTraining() {
    for (const auto& [module, mode] : modes_) module->train(mode);  // Parents come first.
  }

 private:
  std::vector<std::pair<std::shared_ptr<torch::nn::Module>, bool>> modes_;
};

/// LibTorch's own function needs all gradients on one device.
void clip(std::vector<at::Tensor> weights) {
  std::erase_if(weights, [](const at::Tensor& weight) { return !weight.grad().defined(); });
  double squares = 0;
  for (const at::Tensor& weight : weights) squares += weight.grad().square().sum().item<double>();
  const double factor = std::min(largest_norm / std::sqrt(squares), 1.0);
  for (const at::Tensor& weight : weights) weight.mutable_grad().mul_(factor);
}

bool requires_grad(const at::Tensor& output) { return output.defined() && output.requires_grad(); }

}  // namespace

std::vector<at::Tensor> untied_parameters(const torch::nn::Module& root) {
  std::vector<at::Tensor> weights;
  for (const at::Tensor& weight : root.parameters()) {
    const auto is_tied = [&](const at::Tensor& other) { return other.is_same(weight); };
    if (std::ranges::none_of(weights, is_tied)) weights.push_back(weight);
  }
  return weights;
}

std::vector<at::Tensor> NetworkSubject::backpropagate(const Statement& line,
                                                      Observations& observations) {
  const InTraining mode(root());
  auto outputs = call(line, observations);
  std::vector<at::Tensor> sums;
  for (const at::Tensor& output : outputs) {
    if (requires_grad(output)) sums.push_back(weighted_sum(output));
  }
  if (!sums.empty()) torch::autograd::backward(sums);
  return outputs;
}

void NetworkSubject::keep_gradients() {
  auto& gradients = results_->tensors["gradient"];
  for (const auto& weight : root().named_parameters()) {
    gradients[weight.key()] = kept(weight->grad());
    if (weight->requires_grad()) results_->trainable.insert(weight.key());
  }
}

void NetworkSubject::train(const Statement& line, Observations& observations) {
  // In an edited network, the gradients add up until a `step`.
  if (!network_.info.is_edited) root().zero_grad();
  const auto outputs = backpropagate(line, observations);
  keep_gradients();
  if (!network_.info.is_edited) root().zero_grad();
  conclude(line["call"], outputs, observations);
}

optim::Optimizer& NetworkSubject::optimizer() {
  if (!optimizer_) {
    optimizer_ = std::make_unique<optim::SGD>(untied_parameters(root()),
                                              optim::SGDOptions(rate).momentum(momentum));
  }
  return *optimizer_;
}

void NetworkSubject::forward(const Statement& line, Observations& observations) {
  optimizer();
  const InTraining mode(root());
  const auto outputs = call(line, observations);
  for (const at::Tensor& output : outputs) {
    if (!requires_grad(output)) continue;
    // About the root of its size, so that a step on a large output does not wreck the weights.
    const auto bits = std::bit_width(static_cast<std::size_t>(output.numel())) / 2;
    losses_.push_back(weighted_sum(output) / (1U << static_cast<unsigned>(bits)));
  }
  conclude(line["call"], outputs, observations);
}

void NetworkSubject::backward() {
  const InTraining mode(root());
  if (!losses_.empty()) torch::autograd::backward(std::exchange(losses_, {}));
  keep_gradients();
}

void NetworkSubject::step(const Statement& line, Observations& observations) {
  const auto& held = optimizer().param_groups().front().params();
  for (const at::Tensor& weight : held) {
    // Some toggles give zeros where there would be no gradient, and momentum would then act.
    if (weight.grad().defined() && !weight.grad().any().item<bool>()) weight.mutable_grad().reset();
    const auto state = optimizer_->state().find(weight.unsafeGetTensorImpl());
    if (state == optimizer_->state().end()) continue;
    // A toggle may move a weight at any call.
    auto& own = dynamic_cast<optim::SGDParamState&>(*state->second);
    own.momentum_buffer(own.momentum_buffer().to(weight.device()));
  }
  optimizer_->step();
  auto& updated = results_->tensors["update"];
  for (const auto& weight : root().named_parameters()) {
    if (!weight->grad().defined()) continue;
    // A toggle may keep the exact value elsewhere in an edited network, which `read` then shows.
    if (!network_.info.is_edited) updated[weight.key()] = kept(*weight);
    if (std::ranges::none_of(held, [&](const at::Tensor& each) { return each.is_same(*weight); })) {
      observations.push_back(
          {"step", "",
           weight.key() +
               " has a gradient, but the optimizer holds a parameter that it has replaced"});
      break;
    }
  }
  if (!line.has("keep")) root().zero_grad();
}

bool NetworkSubject::resume() {
  std::stringstream model_file;
  std::stringstream optimizer_file;
  try {
    torch::serialize::OutputArchive archive;
    root().save(archive);
    archive.save_to(model_file);
  } catch (const c10::Error& error) {
    refusal_ = error.what_without_backtrace();
    return false;
  }
  torch::save(optimizer(), optimizer_file);
  const std::vector<Statement> lines = enabling_;
  Observations unused;
  close(unused);
  root();
  for (const Statement& line : lines) {
    if (!switch_toggle(NetworkLine::enable, line)) return false;
  }
  torch::serialize::InputArchive archive;
  archive.load_from(model_file);
  root().load(archive);
  torch::load(optimizer(), optimizer_file);
  return true;
}

bool NetworkSubject::perform_in_loop(const Statement& line, Observations& observations) {
  const auto take_a_step = [&] {
    Observations unused;
    forward(line, unused);
    backward();
    step(line, unused);
    *results_ = {};
    return true;
  };
  switch (line.kind()) {
    case NetworkLine::forward: forward(line, observations); break;
    case NetworkLine::backward: backward(); break;
    case NetworkLine::clip:
      clip(untied_parameters(root()));
      keep_gradients();
      break;
    case NetworkLine::step: step(line, observations); break;
    case NetworkLine::clear: root().zero_grad(!line.has("zeros")); break;
    case NetworkLine::resume: return resume();
    case NetworkLine::repeat: return look_for_growth(take_a_step, "step", observations);
    default:
      losses_.clear();
      optimizer_.reset();
      if (!line.has("keep")) root().zero_grad();
  }
  return true;
}

}  // namespace hookproof
