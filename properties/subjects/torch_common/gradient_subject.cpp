#include "properties/subjects/torch_common/gradient_subject.h"

#include <deque>
#include <map>
#include <set>

#include <torch/version.h>

#include "model/program/gradient.h"
#include "model/text/format.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

using torch::Tensor;

std::string written(const Tensor& gradient) { return written_number(gradient.item<double>()); }

class GradientSubject : public StatementSubject {
 public:
  GradientSubject(const std::vector<Module>& modules, torch::Device device, GradientApi api)
      : device_(device), api_(std::move(api)) {
    for (ModuleId id = 0; id < modules.size(); ++id) {
      layers_.emplace_back(torch::nn::LinearOptions(1, 1).bias(false));
      layers_[id]->weight = leaf("of the weight of " + format_path(modules, id), weight_value(id));
      const Module& module = modules[id];
      if (module.tie)
        layers_[module.parent.value_or(0)]->weight = layers_[module.shares.value_or(0)]->weight;
    }
  }

  bool perform(const Statement& line, ModuleId module, Observations& observations) override {
    const torch::AutoGradMode with_gradients(true);
    packed_by_.clear();
    try {
      take(line, module, observations);
    } catch (const hookchain::ChangedByPack&) {
      return false;
    }
    for (const std::size_t scope : packed_by_)
      observations.push_back({"scope", "that packed", std::to_string(scope)});
    return true;
  }

 private:
  struct Watch {
    GradientApi::Remove remove;
    Tensor tensor{};
  };

  void take(const Statement& line, ModuleId module, Observations& observations) {
    const Tensor tensor = line.has("tensor") ? named(line["tensor"]) : Tensor();
    const Tensor other = line.has("other") ? named(line["other"]) : Tensor();
    if (line.is("mul")) tensors_[line["result"]] = tensor * other;
    if (line.is("sum")) tensors_[line["result"]] = tensor + other;
    if (line.is("view")) tensors_[line["result"]] = tensor.view({1, 1});
    if (line.is("apply")) tensors_[line["result"]] = layers_[module](tensor);
    if (line.is("inplace")) tensor.mul_(inplace_factor);
    if (line.is("watch")) watch(tensor, line, ++hooks_);
    if (line.is("watch-weight")) watch(layers_[module]->weight, line, ++hooks_);
    if (line.is("watch-module")) watch_module(module, line["hook"], ++hooks_);
    if (line.is("unwatch")) unwatch(line["hook"]);
    if (line.is("pack")) scopes_.emplace_back(pack(line["by"], ++opened_));
    if (line.is("endpack")) scopes_.pop_back();
    if (line.is("backward")) backward(tensor, observations);
  }

  Tensor leaf(const std::string& about, double value) {
    const auto options = torch::dtype(torch::kDouble).device(device_);
    return leaves_.emplace_back(about, torch::full({1, 1}, value, options).requires_grad_()).second;
  }
  Tensor named(const std::string& name) {
    Tensor& tensor = tensors_[name];
    return tensor.defined() ? tensor : tensor = leaf("of " + name, leaf_value(name));
  }

  void watch(const Tensor& tensor, const Statement& line, std::size_t number) {
    // The subject owns the hook's body, so the hook can report being destroyed while it runs.
    const auto work =
        &works_.emplace_back([=, this, adds = line.has("adds")](const Tensor& gradient) mutable {
          seen_[line["hook"]].insert(written(gradient));
          if (line.has("once")) unwatch(line["hook"]);
          const auto other = watches_.find(line["removes"]);
          if (other != watches_.end() && other->second.tensor.is_same(tensor))
            unwatch(line["removes"]);
          if (std::exchange(adds, false)) {
            watch(tensor, Statement("watch", {"", "(added by " + line["hook"] + ")"}),
                  number + 100);
          }
          return hooked_gradient(gradient, number);
        });
    const auto name = std::make_shared<const std::string>(line["hook"]);
    const auto hook = [subject = this, work, name](const Tensor& gradient) {
      GradientSubject& own = *subject;
      const std::weak_ptr<const std::string> alive = name;
      std::string own_name = *name;  // The closure may be destroyed during the call.
      Tensor result = (*work)(gradient);
      if (alive.expired()) own.lost_.emplace(std::move(own_name), "destroyed");
      return result;
    };
    GradientApi::Alarm alarm;
    if (line.has("adds")) alarm = [this, own = *name] { lost_.emplace(own, "freed"); };
    watches_[line["hook"]] = {api_.watch(tensor, hook, std::move(alarm)), tensor};
    if (line.has("adds")) kept_.push_back(watches_[line["hook"]].remove);
  }

  void watch_module(ModuleId module, const std::string& name, std::size_t number) {
    const auto handle = layers_[module].hooks().add(
        hookchain::backward([=, this](const Tensor& input, const Tensor& output) {
          seen_[name].insert(written(input) + " for " + written(output));
          return hooked_gradient(input, number);
        }));
    watches_[name] = {[handle] { handle.remove(); }};
  }

  void unwatch(const std::string& name) {
    if (const auto gone = watches_.extract(name)) gone.mapped().remove();
  }

  hookchain::Pack pack(const std::string& by, std::size_t number) {
    if (by == "host") return hookchain::save_on_cpu();
    return [this, number, mutates = by == "mutation"](const Tensor& tensor) -> hookchain::Unpack {
      if (mutates) api_.reach(tensor).add_(1);
      if (!mutates) packed_by_.insert(number);
      return [this, number, kept = tensor * 4] {
        unpacked_by_.insert(number);
        return kept / 4;
      };
    };
  }

  void backward(const Tensor& root, Observations& observations) {
    for (auto& [about, tensor] : leaves_) tensor.mutable_grad().reset();
    root.backward({}, true);
    for (const auto& [name, how] : std::exchange(lost_, {})) {
      const std::string hook = "hook " + name;
      observations.push_back({"closure", "of " + hook, hook + " was " + how + " while it ran"});
    }
    for (const auto& [name, gradients] : std::exchange(seen_, {})) {
      const std::vector<std::string_view> each(gradients.begin(), gradients.end());
      observations.push_back({"gradient", "that hook " + name + " saw", joined(each)});
    }
    for (const std::size_t scope : std::exchange(unpacked_by_, {})) {
      observations.push_back({"unpacking", "by scope " + std::to_string(scope), "done"});
    }
    for (const auto& [about, tensor] : leaves_) {
      if (tensor.grad().defined())
        observations.push_back({"gradient", about, written(tensor.grad())});
    }
  }

  torch::Device device_;
  GradientApi api_;
  std::vector<hookchain::Hooked<torch::nn::Linear>> layers_;
  std::vector<std::pair<std::string, Tensor>> leaves_;
  std::map<std::string, Tensor> tensors_;
  std::deque<hookchain::GradientFunction> works_;
  std::map<std::string, Watch> watches_;
  /// These keep alive the data that a hook's closure points to, in case it runs after its removal.
  std::vector<GradientApi::Remove> kept_;
  std::size_t hooks_ = 0;
  std::deque<hookchain::SavedTensorScope> scopes_;
  std::size_t opened_ = 0;

  std::map<std::string, std::multiset<std::string>> seen_;
  /// For each hook whose closure was lost while it ran, whether it was "destroyed" or "freed".
  std::map<std::string, const char*> lost_;
  std::set<std::size_t> packed_by_;
  std::set<std::size_t> unpacked_by_;
};

class GradientLibrary : public StatementsOnly {
 public:
  GradientLibrary(Capabilities capabilities, GradientApi api)
      : capabilities_(std::move(capabilities)), api_(std::move(api)) {}

  [[nodiscard]] Versions versions() const override { return {{"libtorch", TORCH_VERSION}}; }
  void start(const std::string& name) override { device_ = open_device(name); }

  [[nodiscard]] Capabilities capabilities() const override { return capabilities_; }
  std::unique_ptr<StatementSubject> build_for(Family /*family*/,
                                              const std::vector<Module>& modules) override {
    return make_gradient_subject(modules, device_, api_);
  }

 private:
  Capabilities capabilities_;
  GradientApi api_;
  c10::Device device_ = c10::kCPU;
};

}  // namespace

Words tensor_hook_words() {
  return {"mul",  "sum",     "view",         "apply",   "inplace",  "watch", "once",
          "adds", "removes", "watch-weight", "unwatch", "backward", "ties"};
}

std::unique_ptr<StatementSubject> make_gradient_subject(const std::vector<Module>& modules,
                                                        torch::Device device, GradientApi api) {
  return std::make_unique<GradientSubject>(modules, device, std::move(api));
}

std::unique_ptr<Library> make_gradient_library(Capabilities capabilities, GradientApi api) {
  return std::make_unique<GradientLibrary>(std::move(capabilities), std::move(api));
}

}  // namespace hookproof
