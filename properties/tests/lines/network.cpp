// The C++ twin of network.py beside it. test_both_languages.py runs the same programs on both.
#include <hookchain/hookchain.h>
#include <hookproof/network.h>
#include <torch/torch.h>

namespace {

namespace nn = torch::nn;
using Model = nn::Sequential;
using torch::Tensor;

/// `make` gets the last layer's bias, and returns a function of that layer's output.
template <class Make>
hookproof::Toggle<Model> hook(Make make, bool is_removed = true) {
  return {[make, is_removed](Model& model, torch::Device /*device*/) -> hookproof::Disable {
    const auto change = hookchain::post(make(model[2]->parameters().back()));
    const auto handle = hookchain::select(*model, "2").begin()->hooks->add(change);
    return [handle, is_removed] {
      if (is_removed) handle.remove();
    };
  }};
}

hookproof::Network<Model> network() {
  const auto build = [] {
    Model model(nn::Linear(4, 4), nn::Dropout(), nn::Linear(4, 4));
    model->eval();
    return model;
  };
  const auto forward = [](Model& model, torch::Device /*device*/) {
    return std::vector{model->forward(torch::randn({3, 4}))};
  };
  const auto look = [](const Tensor&) { return [](const Tensor& output) { return output; }; };
  const auto shift = [](const Tensor&) { return [](const Tensor& output) { return output + 1; }; };
  const auto cut = [](const Tensor&) { return [](const Tensor& out) { return out.detach(); }; };
  const auto stale = [](const Tensor& bias) {
    return [bias, old = bias.detach().clone()](const Tensor& output) {
      return output + (old - bias.detach());
    };
  };
  const auto narrow = [](const Tensor&) {
    return [](const Tensor& output) { return output.to(torch::kFloat); };
  };
  return {.build = build,
          .calls = {{"f", forward}},
          .toggles = {{"look", hook(look)},
                      {"shift", hook(shift)},
                      {"stay", hook(look, false)},
                      {"cut", hook(cut)},
                      {"stale", hook(stale)},
                      {"narrow", hook(narrow)}},
          .is_edited = true,
          .threads = true,
          .blocks = {"0", "2"}};
}

}  // namespace

int main(int argc, char** argv) {
  return hookproof::run(argc, argv, "network", hookproof::library_of(network()));
}
