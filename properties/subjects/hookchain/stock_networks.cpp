#include "properties/subjects/hookchain/stock_networks.h"

#include "hookproof/adapter.h"
#include "model/program/tree.h"
#include "model/text/format.h"

namespace hookproof {
namespace {

namespace nn = torch::nn;
using hookchain::Hooked;
using torch::Tensor;

constexpr std::int64_t tree_width = 128;
constexpr std::int64_t block_width = 8;
constexpr std::int64_t tokens = 4;
constexpr std::size_t block_count = 4;

/// Returns a slice of a fixed random pool, which is repeatable and much cheaper than sampling.
Tensor noise(torch::IntArrayRef sizes, std::int64_t offset) {
  constexpr std::int64_t offsets = 4096;
  static const Tensor pool =
      torch::randn({tree_width * tree_width + offsets}, at::detail::createCPUGenerator(0));
  return pool.narrow(0, offset % offsets, c10::multiply_integers(sizes)).view(sizes);
}

/// A module that checks the device and type of its weights each time that it reads them.
class Part : public nn::Module {
 public:
  Part(std::shared_ptr<Route> route, std::string label)
      : route_(std::move(route)), label_(std::move(label)) {}

 protected:
  Tensor draw(const char* name, torch::IntArrayRef sizes, std::int64_t offset) {
    return register_parameter(name, noise(sizes, offset) / std::sqrt(sizes.back()));
  }

  void note_run() { route_->path.append(route_->path.empty() ? "" : " ").append(label_); }

  Tensor checked(const Tensor& weight, const Tensor& x) {
    route_->devices.insert(c10::DeviceTypeName(x.device().type(), true));
    if (route_->unready.empty() && (weight.device() != x.device() || weight.dtype() != x.dtype())) {
      route_->unready = c10::str(label_, " read a ", weight.dtype(), " weight on ", weight.device(),
                                 " for a ", x.dtype(), " input on ", x.device());
    }
    return weight;
  }

  std::shared_ptr<Route> route_;
  std::string label_;
};

/// One module of a tree. It applies its own weight, then its children, then its tied weights.
class Stage : public Part {
 public:
  Stage(std::shared_ptr<Route> route, const std::vector<hookproof::Module>& modules, ModuleId id)
      : Part(std::move(route), format_path(modules, id)), id_(id) {
    if (modules[id].kind != ModuleKind::linear || modules[id].shares) return;
    weight = draw("weight", {tree_width, tree_width}, 7 * std::int64_t{id});
  }

  Tensor forward(Tensor x) {
    note_run();
    if (route_->reentered.erase(id_) > 0) x = Hooked<Stage>(self())(x).to(x.device());
    if (route_->raising.contains(id_)) throw PlannedError();
    if (weight.defined()) x = torch::linear(x, checked(weight, x)).tanh();
    for (std::size_t i = 0; i < children_.size(); ++i) {
      const auto& child = children_[route_->reversed ? children_.size() - 1 - i : i];
      if (!route_->omitted.contains(child->id_)) x = child(x).to(x.device());
    }
    for (const Tensor& tied : ties_) x = torch::linear(x, checked(tied, x)).tanh();
    return x;
  }

  void adopt(const Hooked<Stage>& child) {
    children_.push_back(child);
    register_module(std::to_string(children_.size() - 1), child.ptr());
  }
  void tie(const Tensor& other) {
    ties_.push_back(register_parameter("tied" + std::to_string(ties_.size()), other));
  }

  Tensor weight;

 private:
  std::shared_ptr<Stage> self() { return std::static_pointer_cast<Stage>(shared_from_this()); }

  ModuleId id_;
  std::vector<Hooked<Stage>> children_;
  std::vector<Tensor> ties_;
};

class Dense : public Part {
 public:
  Dense(std::shared_ptr<Route> route, const std::string& label)
      : Part(std::move(route), label),
        weight_(draw("weight", {block_width, block_width}, digest(label))),
        bias_(draw("bias", {block_width}, digest(label) + 1)) {}

  Tensor forward(const Tensor& x) {
    return torch::linear(x, checked(weight_, x), checked(bias_, x));
  }

 private:
  Tensor weight_, bias_;
};

/// Joint attention over an image stream and a text stream, as in a diffusion transformer.
class JointBlock : public Part {
 public:
  JointBlock(const std::shared_ptr<Route>& route, const std::string& label, bool can_raise)
      : Part(route, label),
        can_raise_(can_raise),
        gain_(draw("gain", {block_width}, digest(label))),
        shift_(register_buffer("shift", noise({block_width}, digest(label) + 1).clone())) {
    for (const char* name : {"query", "key", "value", "feed"}) {
      layers_.push_back(register_module(name, Hooked<Dense>(route, label + "." + name)));
    }
  }

  std::tuple<Tensor, Tensor> forward(const Tensor& image, const Tensor& text) {
    note_run();
    if (can_raise_ && !route_->raising.empty()) throw PlannedError();
    Tensor x = torch::cat({image, text}, 1);
    const Tensor normed =
        torch::layer_norm(x, {block_width}, checked(gain_, x), checked(shift_, x));
    x = x +
        layers_[0](normed).matmul(layers_[1](normed).mT()).softmax(-1).matmul(layers_[2](normed));
    const auto halves = (x + torch::gelu(layers_[3](x))).chunk(2, 1);
    return {halves[0], halves[1]};
  }

 private:
  bool can_raise_;
  Tensor gain_, shift_;
  std::vector<Hooked<Dense>> layers_;
};

class Transformer : public Part {
 public:
  explicit Transformer(const std::shared_ptr<Route>& route)
      : Part(route, "root"),
        prompt_(draw("prompt", {1, tokens, block_width}, 0)),
        embed_(register_module("embed", Hooked<Dense>(route, "embed"))),
        project_(register_module("project", Hooked<Dense>(route, "project"))) {
    for (std::size_t i = 0; i < block_count; ++i) {
      const std::string label = "block" + std::to_string(i);
      blocks.push_back(register_module(label, Hooked<JointBlock>(route, label, i == 2)));
    }
  }

  Tensor forward(const Tensor& x) {
    Tensor image = embed_(x);
    Tensor text = checked(prompt_, image).clone();
    for (const auto& block : blocks) std::tie(image, text) = block(image, text);
    return project_(image + text);
  }

  std::vector<Hooked<JointBlock>> blocks;

 private:
  Tensor prompt_;
  Hooked<Dense> embed_, project_;
};

}  // namespace

StockNetwork build_network(const std::vector<Module>& modules) {
  StockNetwork network;
  if (is_network(modules.front().kind)) {
    const Hooked<Transformer> root(network.route);
    for (const auto& block : root->blocks) network.blocks.push_back(block.ptr());
    network.root = root.ptr();
    network.call = root;
    return network;
  }
  std::vector<Hooked<Stage>> stages;
  stages.reserve(modules.size());
  for (ModuleId id = 0; id < modules.size(); ++id) stages.emplace_back(network.route, modules, id);
  const ModuleTree tree(modules);
  const auto ties = ties_of(modules);
  for (ModuleId id = 0; id < modules.size(); ++id) {
    for (const ModuleId child : tree.children(id)) stages[id]->adopt(stages[child]);
    for (const ModuleId owner : ties[id]) stages[id]->tie(stages[owner]->weight);
  }
  for (const ModuleId child : tree.children(0)) network.blocks.push_back(stages[child].ptr());
  network.root = stages.front().ptr();
  network.call = stages.front();
  network.unit = tree_width * tree_width * std::int64_t{sizeof(float)};
  return network;
}

Tensor step_input(const std::vector<Module>& modules, std::size_t step, bool other_branch) {
  const auto sizes = is_network(modules.front().kind)
                         ? std::vector<std::int64_t>{1, tokens, block_width}
                         : std::vector<std::int64_t>{1, tree_width};
  const std::size_t leaps = step / 2;
  const double drift = static_cast<double>(leaps) + 0.001 * static_cast<double>(step);
  return noise(sizes, other_branch ? 1000 : 2000) + drift * noise(sizes, 3000);
}

}  // namespace hookproof
