#include "properties/subjects/hookchain/models.h"

#include <c10/util/ScopeExit.h>
#include <torch/torch.h>

#include "hookchain/hooked.h"
#include "hookchain/tree.h"

namespace hookproof {
namespace {

namespace nn = torch::nn;
using hookchain::Hooked;
using torch::Tensor;

/// Rounds with no copy of the weight, which would count as device memory that the hooks had used.
Tensor residual(const Tensor& weight, const Tensor& x) {
  std::vector<Tensor> parts;
  for (const Tensor& rows : weight.split(16)) parts.push_back(torch::linear(x, rounded(rows)));
  return x + torch::cat(parts, -1).tanh();
}

class Stage : public nn::Cloneable<Stage> {
 public:
  explicit Stage(std::int64_t width) : width_(width) { Stage::reset(); }
  void reset() override {
    weight = register_parameter("weight", torch::randn({width_, width_}) / std::sqrt(width_));
  }
  void tie(const Tensor& other) { parameters_["weight"] = weight = other; }

  Tensor forward(Tensor x, bool calls_itself = false) {
    if (calls_itself)
      x = Hooked<Stage>(std::static_pointer_cast<Stage>(shared_from_this()))(x).to(x.device());
    return residual(weight, x);
  }

  Tensor weight;

 private:
  std::int64_t width_;
};

class Tower : public nn::Cloneable<Tower> {
 public:
  explicit Tower(std::int64_t width) : width_(width) { Tower::reset(); }
  void reset() override {
    stages_.clear();
    for (const char* name : {"0", "1", "2", "3", "4"})
      stages_.emplace_back(register_module(name, std::make_shared<Stage>(width_)));
    stages_[3]->tie(stages_[0]->weight);
    tied_ = register_parameter("tied", stages_[4]->weight);
  }

  Tensor forward(Tensor x, const std::string& route) {
    std::vector<std::size_t> order{0, 1, 2, 3, 4};
    if (route == "reversed") order = {4, 3, 2, 1, 0};
    if (route == "short") order = {0, 2, 4};
    if (route == "twice") order = {0, 1, 2, 1, 3, 4};
    // A stage may be on another device.
    for (const std::size_t index : order)
      x = stages_[index](x, index == 2 && route == "reentered").to(x.device());
    return residual(tied_, x);
  }

 private:
  std::int64_t width_;
  std::vector<Hooked<Stage>> stages_;
  Tensor tied_;
};

/// The new value differs from the old one in every type.
void overwrite(const Tensor& element) { element.fill_(element.item<float>() > 0 ? -3 : 3); }

constexpr std::int64_t table_width = 8;

/// Like a positional embedding, it returns its weight and computes nothing.
class Table : public nn::Cloneable<Table> {
 public:
  enum class Gives : std::uint8_t { view, whole, frozen_view };
  explicit Table(Gives gives) : gives_(gives) { Table::reset(); }
  void reset() override { rows_ = register_parameter("rows", torch::randn({2, table_width})); }
  [[nodiscard]] bool gives_itself() const { return gives_ == Gives::whole; }

  Tensor forward(const Tensor& x) {
    const torch::AutoGradMode mode(torch::GradMode::is_enabled() && gives_ != Gives::frozen_view);
    return gives_ == Gives::whole ? rows_ : rows_.slice(0, 0, x.size(0));
  }

 private:
  Gives gives_;
  Tensor rows_;
};

class Tally : public nn::Cloneable<Tally> {
 public:
  Tally() { Tally::reset(); }
  void reset() override {
    calls_ = register_buffer("calls", torch::zeros({1}));
    latest_ = register_buffer("latest", torch::zeros({table_width}));
  }

  Tensor forward(const Tensor& x) {
    Tensor y = x + latest_ / 2 + calls_ / 64;
    calls_.data().add_(1);
    latest_.copy_(x.detach()[0].tanh());
    return y;
  }

 private:
  Tensor calls_, latest_;
};

class Tables : public nn::Cloneable<Tables> {
 public:
  Tables() { Tables::reset(); }
  void reset() override {
    using enum Table::Gives;
    parts_.clear();
    for (const auto& [name, gives] :
         {std::pair{"view", view}, {"whole", whole}, {"frozen", frozen_view}}) {
      parts_.emplace_back(
          register_module(name, std::make_shared<Table>(gives)),
          register_module(std::string("after_") + name, std::make_shared<Stage>(table_width)));
    }
    tally_ = register_module("tally", std::make_shared<Tally>());
  }

  Tensor forward(Tensor x, const std::string& route) {
    for (const auto& [table, stage] : parts_) {
      if (table->gives_itself() && route.empty()) continue;
      const Tensor rows = table(x);
      if (route == "overwrite") overwrite(rows[1][1]);
      x = stage(x);
      x = x + rounded(rows);
    }
    return route == "tally" ? tally_(x) : x;
  }

 private:
  std::vector<std::pair<Hooked<Table>, Hooked<Stage>>> parts_;
  Hooked<Tally> tally_ = nullptr;
};

template <class Root>
Model model_of(const Hooked<Root>& root, std::vector<std::int64_t> input_sizes) {
  root->eval();
  return {root.ptr(), root, std::move(input_sizes)};
}

Model model_of_layers(const Hooked<nn::Sequential>& root, std::vector<std::int64_t> input_sizes) {
  root->eval();
  return {root.ptr(), [root](const Tensor& x, const std::string&) { return root(x); },
          std::move(input_sizes)};
}

Tensor forward_in(const char* context, Model& model, const Tensor& input,
                  const std::string& route) {
  const hookchain::ContextScope scope(hookchain::Tree(model.root), {context});
  return model.forward(input, route);
}

auto reset_afterwards(const Model& model) {
  return c10::make_scope_exit([&model] { hookchain::Tree(model.root).reset(); });
}

}  // namespace

Tensor rounded(const Tensor& weight) {
  return weight + (weight.to(torch::kBFloat16).to(weight.scalar_type()) - weight).detach();
}

Model build_tower(std::int64_t width) { return model_of(Hooked<Tower>(width), {1, width}); }

Model build_tables() { return model_of(Hooked<Tables>(), {2, table_width}); }

Model build_layers() {
  return model_of_layers(
      nn::Sequential(nn::Conv1d(2, 2, 3), nn::BatchNorm1d(2), nn::Flatten(), nn::Linear(8, 8),
                     nn::LayerNorm(nn::LayerNormOptions({8})), nn::Linear(8, 4)),
      {4, 2, 6});
}

Model build_zeroed_layers() {
  nn::Linear last(8, 4);
  nn::init::zeros_(last->weight);
  return model_of_layers(nn::Sequential(nn::Linear(4, 8), nn::Tanh(), last), {2, 4});
}

ModelCall call_once(const std::string& route) {
  return [route](Model& model, c10::Device device) {
    const auto reset = reset_afterwards(model);
    return std::vector{
        forward_in("only", model, torch::randn(model.input_sizes).to(device), route)};
  };
}

ModelCall call_in_steps() {
  return [](Model& model, c10::Device device) {
    // Sampling has no gradients. Those of six forwards could be added in any order.
    const torch::NoGradGuard no_grad;
    const auto reset = reset_afterwards(model);
    const Tensor start = torch::randn(model.input_sizes);
    const Tensor direction = torch::randn(model.input_sizes);
    std::vector<Tensor> outputs;
    for (const double drift : {0.0, 0.001, 1.0}) {
      const Tensor input = (start + drift * direction).to(device);
      outputs.push_back(forward_in("guided", model, input, ""));
      outputs.push_back(forward_in("unguided", model, -input, ""));
    }
    return outputs;
  };
}

ModelCall call_and_write() {
  return [](Model& model, c10::Device device) {
    const Tensor output = call_once()(model, device).front();
    const auto negate = [&] {
      for (const Tensor& weight : model.root->parameters()) weight.neg_();
    };
    negate();
    Tensor on_host = output.cpu();
    negate();
    return std::vector{on_host};
  };
}

}  // namespace hookproof
