// The contracts of the headers. Random programs cover order, removal, reset and context.
#include <gmock/gmock.h>
#include <torch/torch.h>

#include <sstream>

#include "logger.h"

namespace hookchain::tests {

struct Plain : Hook {};

namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

struct RegistryTest : testing::Test {
  Log log;
  Hooked<torch::nn::Linear> layer = torch::nn::Linear(2, 2);
  Registry& hooks = layer.hooks();

  Log log_of_call() {
    log.clear();
    layer(torch::ones({2}));
    return log;
  }
};

Logger::Action throw_in(const std::string& point) {
  return [point](const std::string& callback) {
    if (callback == point) throw std::range_error(point);
  };
}

TEST_F(RegistryTest, RefusesDuplicateAndNullHooksByName) {
  add_logger(hooks, log, "a");
  EXPECT_THAT([&] { add_logger(hooks, log, "a"); }, ThrowsMessage<DuplicateName>(HasSubstr("'a'")));
  EXPECT_THAT([&] { hooks.add("b", nullptr); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("'b'")));
  EXPECT_THAT(log, ElementsAre("a.attach"));
}

TEST_F(RegistryTest, RemoveSaysWhetherTheHookWasThere) {
  add_logger(hooks, log, "a");
  EXPECT_TRUE(hooks.remove("a"));
  EXPECT_FALSE(hooks.remove("a"));
  EXPECT_TRUE(hooks.empty());
}

TEST_F(RegistryTest, AFailedAttachChangesNothing) {
  EXPECT_THROW(add_logger(hooks, log, "a", throw_in("attach")), std::range_error);
  EXPECT_TRUE(hooks.empty());
  add_logger(hooks, log, "a");
  EXPECT_THAT(log, ElementsAre("a.attach", "a.attach"));
}

TEST_F(RegistryTest, ANameIsTakenWhileItsAttachRuns) {
  add_logger(hooks, log, "a", [&](const std::string& callback) {
    if (callback != "attach") return;
    EXPECT_THROW(add_logger(hooks, log, "a"), DuplicateName);
  });
  EXPECT_THAT(hooks.names(), ElementsAre("a"));
}

TEST_F(RegistryTest, AnExceptionUnwindsEachEnteredHookInnermostFirst) {
  add_logger(hooks, log, "a", throw_in("pre"));
  add_logger(hooks, log, "b");
  add_logger(hooks, log, "c");
  EXPECT_THROW(log_of_call(), std::range_error);
  EXPECT_THAT(log, ElementsAre("c.pre", "b.pre", "a.pre", "b.unwind", "c.unwind"));
}

TEST_F(RegistryTest, ACallKeepsItsChainAndDetachWaitsForIt) {
  add_logger(hooks, log, "a");
  add_logger(hooks, log, "b", [&](const std::string& callback) {
    if (callback == "pre" && hooks.remove("a")) add_logger(hooks, log, "c");
  });
  EXPECT_THAT(log_of_call(),
              ElementsAre("b.pre", "c.attach", "a.pre", "a.post", "b.post", "a.detach"));
  EXPECT_THAT(log_of_call(), ElementsAre("c.pre", "b.pre", "b.post", "c.post"));
}

TEST_F(RegistryTest, DetachMayEditTheRegistry) {
  add_logger(hooks, log, "a");
  add_logger(hooks, log, "b", [&](const std::string& callback) {
    if (callback == "detach") hooks.remove("a");
  });
  hooks.remove("b");
  EXPECT_TRUE(hooks.empty());
}

TEST_F(RegistryTest, ACallbackMayDropTheLastHolder) {
  auto only = std::make_unique<Hooked<torch::nn::Linear>>(2, 2);
  add_logger(only->hooks(), log, "a", [&](const std::string& callback) {
    if (callback == "pre") only.reset();
  });
  EXPECT_EQ((*only)(torch::ones({2})).numel(), 2);
  EXPECT_THAT(log, ElementsAre("a.attach", "a.pre", "a.post", "a.detach"));
}

TEST_F(RegistryTest, PrintsHooksOldestFirst) {
  struct Scale : Hook {
    void print(std::ostream& stream) const override { stream << "Scale(2)"; }
  };
  std::ostringstream text;
  text << hooks << "\n";
  hooks.add("first", std::make_shared<Plain>());
  hooks.add("second", std::make_shared<Scale>());
  text << hooks;
  EXPECT_EQ(text.str(),
            "hookchain::Registry()\nhookchain::Registry(\n  (0) first: hookchain::tests::Plain\n"
            "  (1) second: Scale(2)\n)");
}

TEST_F(RegistryTest, AnAroundHookMustLeaveAnOutput) {
  struct Forgetful : AroundHook {
    void around(Call& /*call*/, const Inner& /*inner*/) override {}
  };
  hooks.add("a", std::make_shared<Forgetful>());
  EXPECT_THAT([&] { log_of_call(); }, ThrowsMessage<std::logic_error>(HasSubstr("Forgetful")));
}

TEST_F(RegistryTest, HooksMayShareAStateThatSeesTheWholeContext) {
  struct Counter : Hook {
    explicit Counter(std::shared_ptr<State<int>> shared) : count(manage(std::move(shared))) {}
    void pre(Call& /*call*/) override { ++*count->get(); }
    std::shared_ptr<State<int>> count;
  };
  const auto count = std::make_shared<State<int>>(10);
  hooks.add("a", std::make_shared<Counter>(count));
  hooks.add("b", std::make_shared<Counter>(count));
  EXPECT_THROW(log_of_call(), NoContext);

  hooks.set_context(Context{.name = "p", .step_index = 1});
  log_of_call();
  hooks.set_context(Context{.name = "p", .step_index = 2});
  log_of_call();
  EXPECT_EQ(count->context().value_or(Context{}).step_index, 2);

  const auto held = count->get();
  hooks.reset();
  EXPECT_EQ(*held, 14);
  hooks.set_context(Context{"p"});
  EXPECT_EQ(*count->get(), 10);
}

}  // namespace
}  // namespace hookchain::tests
