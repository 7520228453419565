#include <gmock/gmock.h>
#include <torch/torch.h>

#include <sstream>

#include "logger.h"

namespace hookchain::tests {
namespace {

namespace nn = torch::nn;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct Inspect : Hook {
  explicit Inspect(
      std::function<void(Call&)> in_pre, std::function<void(Call&)> in_post = [](Call&) {})
      : before(std::move(in_pre)), after(std::move(in_post)) {}
  void pre(Call& call) override { before(call); }
  void post(Call& call) override { after(call); }
  std::function<void(Call&)> before, after;
};

struct Net : nn::Module {
  Hooked<nn::Linear> fc = register_module("fc", nn::Linear(2, 2));
};

TEST(Hooked, HooksChangeTensorsAndGradientsFlowThroughThem) {
  Net net;
  const auto x = torch::ones({2});
  const auto expected = net.fc(2 * x) + 1;
  net.fc.hooks().add(
      "h", std::make_shared<Inspect>([](Call& call) { call.arg() = 2 * call.arg(); },
                                     [](Call& call) { call.output() = call.output() + 1; }));
  const auto y = net.fc(x);
  EXPECT_TRUE(y.equal(expected));
  EXPECT_TRUE(x.equal(torch::ones({2})));
  y.sum().backward();
  EXPECT_TRUE(net.fc->weight.grad().equal(torch::full({2, 2}, 2.0)));
  EXPECT_THAT(net.named_parameters().keys(), ElementsAre("fc.weight", "fc.bias"));
}

TEST(Hooked, TakesSeveralArgumentsAndGivesATuple) {
  using Pair = std::tuple<torch::Tensor, torch::Tensor>;
  const Hooked<nn::MultiheadAttention> attention = nn::MultiheadAttention(4, 2);
  const auto x = torch::randn({3, 1, 4});
  const auto expected = std::get<0>(attention(x, x, 0 * x));
  attention.hooks().add("h", std::make_shared<Inspect>(
                                 [](Call& call) {
                                   EXPECT_EQ(call.arity(), 3U);
                                   call.arg(2) = 0 * call.arg(2);
                                 },
                                 [](Call& call) {
                                   EXPECT_EQ(call.try_output(), nullptr);
                                   EXPECT_NE(call.try_output<Pair>(), nullptr);
                                 }));
  EXPECT_TRUE(std::get<0>(attention(x, x, x)).equal(expected));
}

TEST(Hooked, AskingForTheWrongThingNamesTheCause) {
  const auto error_from = [](const std::function<void(Call&)>& in_pre) {
    return [=] {
      const Net net;
      net.fc.hooks().add("h", std::make_shared<Inspect>(in_pre));
      net.fc(torch::ones({2}));
    };
  };
  const auto says = [](const char* cause) {
    return ThrowsMessage<std::logic_error>(HasSubstr(cause));
  };
  EXPECT_THAT(error_from([](Call& call) { call.arg(1); }), says("no argument 1"));
  EXPECT_THAT(error_from([](Call& call) { call.arg<int>(); }), says("is a at::Tensor, not a int"));
  EXPECT_THAT(error_from([](Call& call) { call.output(); }), says("no output"));
  EXPECT_THAT(error_from([](Call& call) { call.set_output(1); }), says("output is a at::Tensor"));
  EXPECT_THROW(Hooked<nn::Linear>()(torch::ones({2})), c10::Error);
}

TEST(Hooked, HandlesOfOneModuleShareHooksUntilTheLastGoes) {
  Log log;
  nn::Linear plain(2, 2);
  {
    const Hooked<nn::Linear> first = plain;
    add_logger(Hooked<nn::Linear>(plain).hooks(), log, "a");
    plain(torch::ones({2}));
    first->forward(torch::ones({2}));
    EXPECT_THAT(log, ElementsAre("a.attach"));
    first(torch::ones({2}));
  }
  EXPECT_THAT(log, ElementsAre("a.attach", "a.pre", "a.post", "a.detach"));
  EXPECT_EQ(plain.ptr().use_count(), 1);
}

TEST(HookChild, ASequentialRunsTheHooksAndIsOtherwiseUnchanged) {
  Log log;
  nn::Sequential model(nn::Linear(2, 2), nn::Dropout(0.5));
  add_logger(hook_child<nn::Linear>(*model, 0).hooks(), log, "a");
  add_logger(hook_child<nn::Linear>(*model, 0).hooks(), log, "b");
  const auto dropout = hook_child<nn::Dropout>(*model, 1);
  model->eval();
  EXPECT_FALSE(dropout->is_training());
  model->to(torch::kDouble);
  log.clear();
  const auto y = model->forward(torch::ones({2}, torch::kDouble));
  EXPECT_THAT(log, ElementsAre("b.pre", "a.pre", "a.post", "b.post"));
  EXPECT_THAT(model->named_parameters().keys(), ElementsAre("0.weight", "0.bias"));

  std::stringstream archive;
  torch::save(model, archive);
  nn::Sequential loaded(nn::Linear(2, 2), nn::Dropout(0));
  loaded->to(torch::kDouble);
  torch::load(loaded, archive);
  EXPECT_TRUE(loaded->forward(torch::ones({2}, torch::kDouble)).equal(y));
}

TEST(HookChild, WhatItCannotDoIsRefusedWithTheCause) {
  nn::Sequential model(nn::Linear(2, 2));
  EXPECT_THAT([&] { hook_child<nn::ReLU>(*model, 0); },
              ThrowsMessage<c10::Error>(HasSubstr("LinearImpl")));
  EXPECT_THROW(hook_child<nn::Linear>(*model, 1), c10::Error);
  hook_child<nn::Linear>(*model, 0);
  EXPECT_THAT([&] { model->clone(); },
              ThrowsMessage<c10::Error>(HasSubstr("before calling hook_child")));
}

}  // namespace
}  // namespace hookchain::tests
