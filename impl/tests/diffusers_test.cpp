// What diffusers' own tests ask of its registry, asked of hookchain.
#include <gmock/gmock.h>
#include <torch/torch.h>

#include <sstream>

#include "logger.h"

namespace hookchain::tests {

/// Shifts the input by how often it has run, and needs no context for that.
struct Drift : Hook {
  void pre(Call& call) override { call.arg() = call.arg() + runs++; }
  [[nodiscard]] bool stateful() const override { return true; }
  void reset(torch::nn::Module& /*module*/) override { runs = 0; }
  int runs = 0;
};

namespace {

namespace nn = torch::nn;
using testing::ElementsAre;
using torch::Tensor;

struct AsInDiffusers : testing::Test {
  Hooked<nn::Sequential> model{nn::Linear(3, 6), nn::Tanh(), nn::Linear(6, 6), nn::Linear(6, 3)};
  Registry& hooks = model.hooks();
  Tensor x = torch::randn({2, 3});
};

TEST_F(AsInDiffusers, TheRegistryListsAndPrintsInOrderWithAHooksOwnWords) {
  struct Named : Hook {
    void print(std::ostream& stream) const override { stream << "Named(size=3)"; }
  };
  hooks.add("drift", std::make_shared<Drift>());
  hooks.add("named", std::make_shared<Named>());
  std::ostringstream text;
  text << hooks;
  EXPECT_EQ(
      text.str(),
      "hookchain::Registry(\n  (0) drift: hookchain::tests::Drift\n  (1) named: Named(size=3)\n)");
  hooks.remove("drift");
  EXPECT_THAT(hooks.names(), ElementsAre("named"));
}

TEST_F(AsInDiffusers, StateGrowsWithCallsAndAResetBringsTheFirstOutputBack) {
  hooks.add("drift", std::make_shared<Drift>());
  const Tensor first = model(x);
  EXPECT_FALSE(model(x).equal(first));
  EXPECT_EQ(dynamic_cast<Drift&>(*hooks.find("drift")).runs, 2);
  Tree(model.ptr()).reset();
  EXPECT_TRUE(model(x).equal(first));
}

TEST_F(AsInDiffusers, RemovingAHookEqualsDoingItsWorkOutside) {
  hooks.add("inner", pre([](const Tensor& input) { return input.exp(); }));
  hooks.add("outer", pre([](const Tensor& input) { return -input; }));
  const Tensor hooked = model(x);
  hooks.remove("outer");
  EXPECT_TRUE(model(-x).equal(hooked));
  hooks.remove("inner");
  EXPECT_TRUE(model((-x).exp()).equal(hooked));
}

TEST_F(AsInDiffusers, ASkippingHookCanGiveWayToAPassingOneOfTheSameName) {
  const Tensor plain = model(x);
  hooks.add("wrap", std::make_shared<Skip>());
  EXPECT_TRUE(model(x).equal(x));
  hooks.remove("wrap");
  hooks.add("wrap", around([](Call&, const Inner& inner) { inner(); }));
  EXPECT_TRUE(model(x).equal(plain));
}

TEST_F(AsInDiffusers, SkippingAnInnerLayerWorksWhereTheShapesAllow) {
  const Tensor plain = model(x);
  const Handle widening = select(*model, "0").add("skip", std::make_shared<Skip>());
  EXPECT_THAT([&] { model(x); }, testing::ThrowsMessage<c10::Error>(testing::HasSubstr("shapes")));
  widening.remove();
  EXPECT_TRUE(model(x).equal(plain));
  select(*model, "2").add("skip", std::make_shared<Skip>());
  EXPECT_TRUE(model(x).equal(
      model[3]->as<nn::Linear>()->forward(model[0]->as<nn::Linear>()->forward(x).tanh())));
}

TEST_F(AsInDiffusers, OrderHoldsAcrossRemovalsWhereverTheStatefulHookStands) {
  for (const std::string stateful : {"a", "b", "c"}) {
    Log log;
    for (const std::string name : {"a", "b", "c"}) {
      if (name == stateful) {
        add_logger(hooks, log, name);
        continue;
      }
      hooks.add(name, around([&log, name](Call&, const Inner& inner) {
                  log.push_back(name + ".pre");
                  inner();
                  log.push_back(name + ".post");
                }));
    }
    const auto log_without = [&](const char* name) {
      hooks.remove(name);
      log.clear();
      model(x);
      return log;
    };
    EXPECT_THAT(log_without(""),
                ElementsAre("c.pre", "b.pre", "a.pre", "a.post", "b.post", "c.post"));
    EXPECT_THAT(log_without("a"), ElementsAre("c.pre", "b.pre", "b.post", "c.post"));
    EXPECT_THAT(log_without("b"), ElementsAre("c.pre", "c.post"));
    EXPECT_THAT(log_without("c"), ElementsAre());
  }
}

TEST_F(AsInDiffusers, AContextReachesAChildThatWasHookedAfterAnEarlierOne) {
  struct Stateful : Hook {
    std::shared_ptr<State<int>> state = make_state<int>();
  };
  const Tree tree(model.ptr());
  {
    const ContextScope warm_up(tree, {"cond"});
  }
  const auto hook = std::make_shared<Stateful>();
  select(*model, "2").add("late", hook);
  const ContextScope scope(tree, {"cond"});
  EXPECT_EQ(*hook->state->get(), 0);
}

}  // namespace
}  // namespace hookchain::tests
