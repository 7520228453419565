// What the autograd profile's single numbers cannot show.
#include <gmock/gmock.h>
#include <torch/csrc/autograd/engine.h>
#include <torch/torch.h>

#include <thread>

#include "hookchain/hookchain.h"

namespace hookchain::tests {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

Tensor leaf(at::IntArrayRef sizes) { return torch::ones(sizes, torch::requires_grad()); }

TEST(Gradient, AHookOnASliceGetsAndChangesItsOwnPartAfterAChangeInPlace) {
  const Tensor x = leaf({2, 3});
  const Tensor y = x * 1;
  Tensor seen;
  on_gradient(y.t()[1], [&](const Tensor& gradient) { return (seen = gradient) * 10; });
  y.mul_(torch::arange(6.0).view({2, 3})).sum().backward();
  EXPECT_TRUE(seen.equal(torch::tensor({1.0F, 4.0F})));
  EXPECT_TRUE(x.grad().flatten().equal(torch::tensor({0.0F, 10.0F, 2.0F, 3.0F, 40.0F, 5.0F})));
}

TEST(Gradient, EachOutputOfOneNodeHasItsOwnHooks) {
  const Tensor x = leaf({2});
  const auto parts = (x * 1).unbind();
  on_gradient(parts[1], [](const Tensor& gradient) { return gradient * 5; });
  (parts[0] + parts[1]).backward();
  EXPECT_TRUE(x.grad().equal(torch::tensor({1.0F, 5.0F})));
}

TEST(Gradient, ItLivesBesideLibTorchsOwnHooksAndItsHandleOutlivesTheGraph) {
  GradientHandle handle;
  {
    const Tensor x = leaf({});
    handle = on_gradient(x, [](const Tensor& gradient) { return gradient * 2; });
    x.register_hook([](const Tensor& gradient) { return gradient * 3; });
    EXPECT_EQ(torch::autograd::grad({x * 1}, {x})[0].item<float>(), 6);
  }
  EXPECT_FALSE(handle.remove());
}

TEST(Gradient, BadInputIsRefused) {
  const auto spoil = [](const Tensor& gradient) { return gradient.sum(); };
  EXPECT_THROW(on_gradient(torch::ones({2}), spoil), std::invalid_argument);
  const Tensor x = leaf({2});
  on_gradient(x, spoil);
  EXPECT_THROW(x.sum().backward(), std::logic_error);
  EXPECT_THROW((void)SavedTensorScope(nullptr), std::invalid_argument);
}

TEST(Gradient, AModuleMayWorkInPlaceAndSoMayWhatFollowsIt) {
  // On three dimensions, a Linear gives a view.
  nn::Sequential net(nn::Linear(2, 2), nn::ReLU(nn::ReLUOptions(true)), nn::Identity());
  net[0]->as<nn::Linear>()->weight.detach().copy_(torch::tensor({{1, 0}, {-1, 0}}));
  net[0]->as<nn::Linear>()->bias.detach().zero_();
  std::vector<std::pair<float, float>> seen;
  select(*net, "*").add("look", backward([&](const Tensor& input, const Tensor& output) {
                          seen.emplace_back(input.defined() ? input.sum().item<float>() : -1,
                                            output.sum().item<float>());
                          return Tensor();
                        }));
  for (const bool from_leaf : {true, false}) {
    seen.clear();
    (net->forward(torch::ones({1, 1, 2}).requires_grad_(from_leaf)) * 3).sum().backward();
    EXPECT_EQ(seen, (decltype(seen){{6, 6}, {3, 6}, {from_leaf ? 3 : -1, 3}}));
  }
}

TEST(Saved, AChangeToWhatAPackHookKeptIsNoticedAndACopyIsSafe) {
  for (const bool copies : {false, true}) {
    const Tensor x = leaf({});
    const Tensor y = x * 3;
    const SavedTensorScope scope([&](const Tensor& saved) -> Unpack {
      return [kept = copies ? saved.clone() : saved] { return kept; };
    });
    const Tensor z = y * y;
    y.add_(1);
    if (copies) {
      z.backward();
      EXPECT_EQ(x.grad().item<float>(), 18);
    } else {
      EXPECT_THROW(z.backward(), std::runtime_error);
    }
  }
}

TEST(Saved, AScopeEndsAndOtherThreadsAreNeverInIt) {
  int packed = 0;
  const Tensor x = leaf({});
  {
    const SavedTensorScope scope([&](const Tensor& saved) {
      ++packed;
      return save_on_cpu()(saved);
    });
    std::thread([&] { x.exp().backward(); }).join();
    EXPECT_EQ(packed, 0);
    x.exp().backward();
  }
  x.exp().backward();
  EXPECT_EQ(packed, 1);
}

TEST(OnGradient, RefusesAViewThatWasMadeWithGradientsOff) {
  const Tensor weight = torch::ones({4}, torch::requires_grad());
  const Tensor view = [&] {
    const torch::NoGradGuard no_grad;
    return weight.slice(0, 0, 2);
  }();
  EXPECT_THAT([&] { on_gradient(view, [](const Tensor& gradient) { return gradient; }); },
              testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr("hook its base")));
}

class Scope : public testing::Test {
 protected:
  /// Returns how many tensors one forward and backward has packed.
  int packs() {
    const Tensor x = torch::zeros({}, torch::requires_grad());
    x.exp().backward();
    EXPECT_EQ(x.grad().item<float>(), 1);
    return count.exchange(0);
  }

  std::atomic<int> count = 0;
  Pack counting = [this](const Tensor& tensor) { return ++count, save_on_cpu()(tensor); };
};

TEST_F(Scope, LeavesOtherThreadsAloneAndMayEndInOne) {
  auto scope = std::make_unique<SavedTensorScope>(counting);
  std::thread([&] { EXPECT_EQ(packs(), 0); }).join();
  EXPECT_EQ(packs(), 1);
  std::thread([&] { scope.reset(); }).join();
  EXPECT_EQ(packs(), 0);
}

TEST_F(Scope, WorksOverAReplacedEngineAndWarnsIfThatIsReplacedInside) {
  struct Warnings : c10::WarningHandler {
    void process(const c10::Warning& warning) override { text += warning.msg(); }
    std::string text;
  } warnings;
  const c10::WarningUtils::WarningHandlerGuard listening(&warnings);
  const auto replace_engine = [] {
    torch::autograd::set_default_engine_stub(torch::autograd::Engine::get_base_engine);
  };
  {
    const SavedTensorScope earlier(counting);
  }
  replace_engine();
  {
    const SavedTensorScope scope(counting);
    EXPECT_EQ(packs(), 1);
    EXPECT_EQ(warnings.text, "");
    replace_engine();
  }
  EXPECT_THAT(warnings.text, testing::HasSubstr("Replace the engine before the scope begins"));
}

}  // namespace
}  // namespace hookchain::tests
