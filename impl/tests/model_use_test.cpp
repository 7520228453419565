// What users do to a model while a stock hook is on: save, load, convert, clone and train it.
#include <gmock/gmock.h>
#include <torch/torch.h>

#include <sstream>

#include "hookchain/hookchain.h"

namespace hookchain::tests {
namespace {

namespace nn = torch::nn;
using torch::Tensor;

/// Its weights are exact in a 16-bit type, so that a cast changes no output.
nn::Sequential make_model(std::uint64_t seed) {
  torch::manual_seed(seed);
  nn::Sequential model(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 4));
  model->to(torch::kBFloat16);
  model->to(torch::kFloat);
  return model;
}

Tensor output_of(nn::Sequential model) { return model->forward(torch::ones({2, 4})); }

Handle add(const std::string& kind, const nn::Sequential& model) {
  const Selection layers = select<nn::Linear>(*model.ptr());
  if (kind == "cast") return cast_layers(layers, torch::kBFloat16);
  if (kind == "offload") return align_devices(layers, torch::kCPU, {.offload = true});
  if (kind == "norm") return layers.add("norm", weight_norm<nn::Linear>());
  Handle both = add(kind == "cast_then_norm" ? "cast" : "norm", model);
  both.join(add(kind == "cast_then_norm" ? "norm" : "cast", model));
  return both;
}

class UnderAHook : public testing::TestWithParam<const char*> {
 protected:
  /// A cast rounds weight norm's magnitudes, which are not exact.
  static void expect_near(const Tensor& actual, const Tensor& expected) {
    EXPECT_TRUE(actual.to(torch::kFloat).allclose(expected, 0, 0.01)) << actual << expected;
  }

  nn::Sequential model = make_model(0);
  Handle hooks = add(GetParam(), model);
  std::stringstream file;
};

TEST_P(UnderAHook, ALoadReachesTheWeights) {
  torch::save(make_model(1), file);
  torch::load(model, file);
  expect_near(output_of(model), output_of(make_model(1)));
  hooks.remove();
  expect_near(output_of(model), output_of(make_model(1)));
}

TEST_P(UnderAHook, ASavedFileLoadsIntoAModelWithNoHooks) {
  torch::save(model, file);
  nn::Sequential plain = make_model(1);
  torch::load(plain, file);
  EXPECT_EQ(plain->parameters().front().scalar_type(), torch::kFloat);
  expect_near(output_of(plain), output_of(make_model(0)));
}

TEST_P(UnderAHook, ACloneIsAPlainModel) {
  const nn::Sequential copy = std::dynamic_pointer_cast<nn::SequentialImpl>(model->clone());
  EXPECT_EQ(copy->named_parameters().keys(), make_model(0)->named_parameters().keys());
  expect_near(output_of(copy), output_of(make_model(0)));
}

TEST_P(UnderAHook, AConvertedModelKeepsItsNewType) {
  model->to(torch::kDouble);
  expect_near(model->forward(torch::ones({2, 4}, torch::kDouble)), output_of(make_model(0)));
  hooks.remove();
  for (const Tensor& weight : model->parameters()) EXPECT_EQ(weight.scalar_type(), torch::kDouble);
}

TEST_P(UnderAHook, AWriteThroughDataIsKept) {
  model->named_parameters()["2.bias"].data().add_(1);
  hooks.remove();
  expect_near(output_of(model), output_of(make_model(0)) + 1);
}

TEST_P(UnderAHook, AnOptimizerLowersTheLoss) {
  torch::optim::Adam optimizer(model->parameters(), 0.01);
  const auto loss = [&] { return (output_of(model) - 1).square().mean(); };
  const auto first = loss().item<float>();
  for (int step = 0; step < 50; ++step) {
    optimizer.zero_grad();
    loss().backward();
    optimizer.step();
  }
  hooks.remove();
  EXPECT_LT(loss().item<float>(), first / 10);
}

INSTANTIATE_TEST_SUITE_P(Stock, UnderAHook,
                         testing::Values("cast", "offload", "norm", "cast_then_norm",
                                         "norm_then_cast"),
                         [](const auto& test) { return std::string(test.param); });

TEST(OtherModules, AreNotAffectedWhileOneOfTheirClassIsCast) {
  const nn::Sequential hooked = make_model(0);
  const ScopedHook cast = add("cast", hooked);
  nn::Sequential other = make_model(0);
  other->to(torch::kDouble);
  EXPECT_EQ(other->parameters().front().scalar_type(), torch::kDouble);
  EXPECT_EQ(hooked->parameters().front().scalar_type(), torch::kBFloat16);
}

}  // namespace
}  // namespace hookchain::tests
