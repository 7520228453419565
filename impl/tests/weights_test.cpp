// What needs no accelerator. properties/subjects/hookchain/uses_test.cpp has the rest.
#include <gmock/gmock.h>
#include <torch/torch.h>

#include "hookchain/hookchain.h"

namespace hookchain::tests {
namespace {

namespace nn = torch::nn;

class Weights : public testing::Test {
 protected:
  torch::NoGradGuard no_grad;
  nn::Sequential model{nn::Linear(4, 4), nn::Linear(4, 4), nn::Linear(4, 4)};
  torch::Tensor weight = model->parameters().front();
  torch::Tensor x = torch::randn({4});
};

TEST_F(Weights, ACastRoundsWhatTheForwardSeesAndLeavesTheWeightExact) {
  const auto exact = weight.clone();
  const auto rounded = model->clone();
  for (const auto type : {torch::kBFloat16, torch::kFloat}) rounded->to(type);
  cast_layers(select(*model, "*"), torch::kBFloat16);
  EXPECT_TRUE(model->forward(x).equal(rounded->as<nn::Sequential>()->forward(x)));
  EXPECT_TRUE(weight.equal(exact));
}

TEST_F(Weights, WithoutTheExactValuesTheyStayRounded) {
  const auto rounded = weight.to(torch::kBFloat16).to(torch::kFloat);
  cast_layers(select(*model, "*"), torch::kBFloat16, {.keep_exact = false}).remove();
  EXPECT_TRUE(weight.equal(rounded));
}

TEST_F(Weights, ANaNInACastWeightIsNotTakenForAWrite) {
  struct Table : nn::Module {
    torch::Tensor rows = register_parameter("rows", torch::tensor({0.1F, NAN}));
    torch::Tensor forward(bool keeps_view) {
      (void)rows.data_ptr();  // Some kernels ask for a writable pointer only to read.
      if (keeps_view) kept = rows.view({2});
      return rows.clone();
    }
    torch::Tensor kept;
  };
  for (const bool keeps_view : {false, true}) {
    const Hooked<Table> table;
    cast_layers(select(*table, ""), torch::kBFloat16);
    const torch::Tensor rounded = table->rows[0].to(torch::kBFloat16).to(torch::kFloat);
    for (int call = 0; call < 3; ++call) EXPECT_TRUE(table(keeps_view)[0].equal(rounded)) << call;
    table->kept.reset();
    EXPECT_EQ(table->rows[0].item<float>(), 0.1F);
  }
}

TEST_F(Weights, PlainWeightsGivesTheSamePartsBackIfOneElementIsNaN) {
  weight[0][0] = NAN;
  select(*model, "0").add("norm", weight_norm<nn::Linear>());
  model[0]->named_parameters()["weight_g"].mul_(2);
  const auto direction = weight[1].clone();
  {
    const PlainWeights plain(*model);
  }
  EXPECT_TRUE(weight[1].equal(direction));
}

TEST_F(Weights, BadOptionsAreRefusedAndChangeNothing) {
  const Selection all = select(*model, "*");
  EXPECT_THROW(cast_layers(all, torch::kInt), std::invalid_argument);
  EXPECT_THROW(offload_groups(*all.begin()->hooks, all, torch::kCPU, {0}), std::invalid_argument);
  EXPECT_THROW(first_block_cache(select(*model, "0")), std::invalid_argument);
  EXPECT_THROW(first_block_cache(all, {.main_output = 2}), std::invalid_argument);
  all.add("other", std::make_shared<Hook>());
  select(*model, "2").add("cast", std::make_shared<Hook>());
  EXPECT_THROW(cast_layers(all, torch::kBFloat16), DuplicateName);
  EXPECT_THAT(all.begin()->hooks->names(), testing::ElementsAre("other"));
  EXPECT_EQ(weight.scalar_type(), torch::kFloat);
}

TEST_F(Weights, TheCacheSkipsARepeatButNotAnotherShapeOrContextOrAfterAWriteOrAReset) {
  const auto last = std::make_shared<Capture>();
  select(*model, "2").add("last", last);
  first_block_cache(select(*model, "*"));
  const Tree tree(model.ptr());
  const auto computes = [&](const char* context, const torch::Tensor& input) {
    const ContextScope scope(tree, {context});
    model->forward(input);
    return !last->take().empty();
  };
  EXPECT_TRUE(computes("p", x));
  EXPECT_FALSE(computes("p", x));
  EXPECT_TRUE(computes("q", x));
  EXPECT_TRUE(computes("q", x.expand({2, 4})));
  EXPECT_FALSE(computes("p", x));
  model->parameters().back().data().add_(1);
  EXPECT_TRUE(computes("p", x));
  select(*model, "1").add("norm", weight_norm<nn::Linear>());
  model[1]->parameters().front().data().mul_(2);
  EXPECT_TRUE(computes("p", x));
  tree.reset();
  EXPECT_TRUE(computes("p", x));
}

}  // namespace
}  // namespace hookchain::tests
