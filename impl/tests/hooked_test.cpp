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
  EXPECT_THROW(Hooked<nn::Linear>(nullptr)(torch::ones({2})), c10::Error);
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

struct Odd : nn::Module {
  void forward(int& count, const std::optional<torch::Tensor>& mask, torch::Tensor&& gift,
               double scale = 1) {
    count += mask ? static_cast<int>(scale) : 0;
    kept = std::move(gift);
  }
  torch::Tensor kept;
};

TEST(Hooked, TakesReferencesOptionalsAndDefaultsAndMayReturnNothing) {
  const Hooked<Odd> odd;
  odd.hooks().add(around([](Call& call, const Inner& inner) {
    EXPECT_EQ(call.arity(), 3U);
    EXPECT_TRUE(call.arg<std::optional<torch::Tensor>>(1).has_value());
    call.arg<int>() += 10;
    inner();
    inner();
    EXPECT_TRUE(call.arg(2).defined());
    EXPECT_NE(call.try_output<std::monostate>(), nullptr);
  }));
  int count = 0;
  odd(count, torch::ones({1}), torch::ones({1}));
  EXPECT_EQ(count, 12);
  EXPECT_TRUE(odd->kept.defined());
}

TEST(Hooked, WorksOnForwardsThatAreTemplatesOrInherited) {
  const Hooked<nn::Sequential> stack(nn::Linear(2, 2), nn::ReLU());
  const Hooked<nn::BatchNorm1d> norm(2);
  stack.hooks().add(post([](const torch::Tensor& y) { return y * 0 + 1; }));
  norm.hooks().add(std::make_shared<Skip>());
  EXPECT_TRUE(norm(stack(torch::randn({3, 2}))).equal(torch::ones({3, 2})));
}

template <template <class> class Holder>
struct Pair : nn::Cloneable<Pair<Holder>> {
  Pair() { reset(); }
  void reset() final {
    first = this->register_module("first", nn::Linear(2, 2));
    second = this->register_module("second", Holder<nn::BatchNorm1d>(2));
  }
  torch::Tensor forward(const torch::Tensor& x) { return second(first(x)); }
  Holder<nn::Linear> first{nullptr};
  Holder<nn::BatchNorm1d> second{nullptr};
};
template <class Module>
using Plainly = Module;

TEST(Hooked, NamesModesClonesAndFilesAreAsWithoutHooks) {
  Log log;
  const auto hooked = std::make_shared<Pair<Hooked>>();
  add_logger(hooked->first.hooks(), log, "a");
  hooked->eval();
  hooked->to(torch::kDouble);
  EXPECT_FALSE(hooked->second->is_training());
  const auto x = torch::randn({3, 2}, torch::kDouble);
  const auto y = hooked->forward(x);

  auto plain = std::make_shared<Pair<Plainly>>();
  EXPECT_EQ(hooked->named_parameters().keys(), plain->named_parameters().keys());
  std::stringstream file;
  torch::save(hooked, file);
  plain->to(torch::kDouble);
  plain->eval();
  torch::load(plain, file);
  EXPECT_TRUE(plain->forward(x).equal(y));

  const auto copy = std::dynamic_pointer_cast<Pair<Hooked>>(hooked->clone());
  log.clear();
  add_logger(copy->first.hooks(), log, "b");
  EXPECT_TRUE(copy->forward(x).equal(y));
  copy->first->weight.detach().zero_();
  EXPECT_TRUE(hooked->forward(x).equal(y));
  EXPECT_THAT(log, ElementsAre("b.attach", "b.pre", "b.post", "a.pre", "a.post"));
}

TEST(Lambda, ObservesOrReplacesTheArgumentOrTheOutput) {
  const Hooked<nn::Identity> layer;
  double seen = 0;
  layer.hooks().add(pre([&](const torch::Tensor& x) { seen = x.item<double>(); }));
  layer.hooks().add(pre([](const torch::Tensor& x) { return x + 1; }));
  layer.hooks().add(post([](const torch::Tensor& y) { return y * 3; }));
  layer.hooks().add(post(
      [owned = std::make_unique<int>(5)](Call& call) { call.output() = call.output() - *owned; }));
  EXPECT_EQ(layer(torch::ones({})).item<double>(), 1);
  EXPECT_EQ(seen, 2);
  EXPECT_THAT(layer.hooks().names(), ElementsAre("#1", "#2", "#3", "#4"));
}

TEST(Handle, RemovesItsOwnHookOnlyAndOutlivesTheModule) {
  Handle late;
  {
    const Hooked<nn::Identity> layer;
    const Handle first = layer.hooks().add("a", std::make_shared<Skip>());
    layer.hooks().remove("a");
    late = layer.hooks().add("a", std::make_shared<Skip>());
    EXPECT_FALSE(first.remove());
    EXPECT_TRUE(layer.hooks().add("b", std::make_shared<Skip>()).remove());
    EXPECT_THAT(layer.hooks().names(), ElementsAre("a"));
  }
  EXPECT_FALSE(late.remove());
}

TEST(Handle, LeavesASuccessorAloneWhileItsOwnHookIsStillRunning) {
  const Hooked<nn::Identity> layer;
  Handle own;
  own = layer.hooks().add("a", pre([&](Call&) {
                            layer.hooks().remove("a");
                            layer.hooks().add("a", std::make_shared<Skip>());
                            EXPECT_FALSE(own.remove());
                          }));
  layer(torch::ones({1}));
  EXPECT_NE(dynamic_cast<Skip*>(layer.hooks().find("a").get()), nullptr);
}

TEST(ScopedHook, EndsWithItsScopeUnlessMovedOrReleased) {
  const Hooked<nn::Identity> layer;
  const auto add = [&](const char* name) {
    return layer.hooks().add(name, std::make_shared<Skip>());
  };
  ScopedHook outer = add("replaced");
  {
    const ScopedHook plain = add("plain");
    ScopedHook moved = add("moved");
    ScopedHook(add("released")).release();
    outer = std::move(moved);
  }
  EXPECT_THAT(layer.hooks().names(), ElementsAre("moved", "released"));
}

}  // namespace
}  // namespace hookchain::tests
