#include "hookchain/stock.h"

#include <torch/types.h>

#include <algorithm>
#include <utility>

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
  return std::ranges::any_of(tensors,
                             [](const Tensor* each) { return each->isnan().any().item<bool>(); });
}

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
  if (!call.returns<detail::TensorPair>()) return call.set_output(call.arg());
  call.set_output(detail::TensorPair(call.arg(0), call.arg(1)));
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

}  // namespace hookchain
