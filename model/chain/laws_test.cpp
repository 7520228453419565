// Each law fires here on a step that was damaged in one way.
#include "model/chain/laws.h"

#include <gtest/gtest.h>

#include <functional>

#include "model/chain/traces_test.h"

namespace hookproof {
namespace {

/// The law that the last operation breaks if its step is changed by `damage`.
std::string law_after(const std::string& operations, const std::function<void(Step&)>& damage) {
  const Program program =
      parse("hookproof 1\nmodule m sequential\nmodule m.x linear\n" + operations).program;
  Reference reference(program.modules, in({}));
  Step expected;
  for (const auto& operation : program.operations) expected = reference.apply(operation);
  Step actual = expected;
  damage(actual);
  const auto failure = judge(reference, &program.operations.back(), expected, actual);
  return failure ? std::string(law_name(failure->law)) : "none";
}

const std::string two_hooks = "add m a pre state\nadd m b pre state\ncontext m p\n";

void lose_first(Step& step) { step.events.erase(step.events.begin()); }
void repeat_first(Step& step) { step.events.push_back(step.events.front()); }
void swap_first_two(Step& step) { std::swap(step.events[0], step.events[1]); }
void drift(Step& step) { step.events.push_back({EventKind::drift}); }
auto extra(EventKind kind, HookId hook) {
  return [=](Step& step) { step.events.push_back({kind, 0, hook}); };
}
auto ending(Outcome outcome) {
  return [=](Step& step) { step.outcome = outcome; };
}

TEST(Laws, AnEqualStepBreaksNone) {
  EXPECT_EQ(law_after(two_hooks + "call m", [](Step&) {}), "none");
}

TEST(Laws, OnceFiresOnALostOrRepeatedCallback) {
  EXPECT_EQ(law_after(two_hooks + "call m", lose_first), "once");
  EXPECT_EQ(law_after(two_hooks + "call m", repeat_first), "once");
  EXPECT_EQ(law_after(two_hooks + "list m", lose_first), "once");
}

TEST(Laws, GoneFiresOnAnyTraceOfARemovedHook) {
  const std::string removed = two_hooks + "remove m a\n";
  EXPECT_EQ(law_after(removed + "call m", extra(EventKind::pre, 0)), "gone");
  EXPECT_EQ(law_after(removed + "list m", extra(EventKind::listed, 0)), "gone");
  EXPECT_EQ(law_after(removed + "reset m", extra(EventKind::reset, 0)), "gone");
  EXPECT_EQ(law_after(removed + "add m a", ending(Outcome::refused)), "gone");
}

TEST(Laws, OrderFiresOnASwapOrAValueThatWasNotPassedOn) {
  EXPECT_EQ(law_after(two_hooks + "call m", swap_first_two), "order");
  EXPECT_EQ(law_after(two_hooks + "reset m", swap_first_two), "order");
  EXPECT_EQ(law_after(two_hooks + "call m", [](Step& step) { ++step.events[1].value; }), "order");
}

TEST(Laws, BalanceFiresOnAMissingOrSecondAttachOrDetach) {
  EXPECT_EQ(law_after("add m a", lose_first), "balance");
  EXPECT_EQ(law_after("add m a\nremove m a", lose_first), "balance");
  EXPECT_EQ(law_after("add m a\nremove m a", repeat_first), "balance");
}

TEST(Laws, ReachFiresOnAMissedResetOrAWrongState) {
  EXPECT_EQ(law_after(two_hooks + "reset m", lose_first), "reach");
  EXPECT_EQ(law_after(two_hooks + "call m", [](Step& step) { ++step.events[0].state.uses; }),
            "reach");
  EXPECT_EQ(law_after(two_hooks + "call m", [](Step& step) { ++step.events[0].state.context; }),
            "reach");
}

TEST(Laws, AtomicFiresWhenARefusedAddHasAnyEffect) {
  EXPECT_EQ(law_after("add m a\nadd m a", ending(Outcome::done)), "atomic");
  EXPECT_EQ(law_after("add m a\nadd m a", extra(EventKind::detach, 0)), "atomic");
  EXPECT_EQ(law_after("add m a\nadd m a pre\ncall m", extra(EventKind::pre, 1)), "atomic");
}

TEST(Laws, RestoreFiresWhenAModuleWithoutHooksMisbehaves) {
  const std::string unhooked = "add m.x a\nremove m.x a\ncall m";
  EXPECT_EQ(law_after(unhooked, lose_first), "restore");
  EXPECT_EQ(law_after(unhooked, drift), "restore");
}

TEST(Laws, IsolateFiresWhenACallbackIsHandedAnotherModule) {
  EXPECT_EQ(law_after(two_hooks + "reset m", [](Step& step) { step.events[0].module = 1; }),
            "isolate");
}

TEST(Laws, ReadyFiresWhenAHookedModuleComputesAnotherTensor) {
  EXPECT_EQ(law_after("add m.x a\ncall m", drift), "ready");
}

TEST(Laws, BalanceFiresOnAMissedUnwindOrAScopeThatIsNotLeft) {
  EXPECT_EQ(law_after("add m a always\nfail m.x\ncall m", [](Step& s) { s.events.pop_back(); }),
            "balance");
  EXPECT_EQ(law_after("add m a pre state\ncall m in:(context m p)\ncall m",
                      [](Step& step) { step.events[0].state = {digest("p"), 2}; }),
            "balance");
}

TEST(Laws, AtomicFiresOnAnyTraceOfAFailedAdd) {
  EXPECT_EQ(law_after("add m a pre throw=attach\ncall m", extra(EventKind::pre, 0)), "atomic");
}

TEST(Laws, IsolateFiresWhenACopyRunsTheOriginal) {
  EXPECT_EQ(law_after("clone\ncall m", [](Step& step) { step.events[0].module = 0; }), "isolate");
}

TEST(Laws, ReleaseFiresOnALeakAndRestoreOnOtherSavedWeights) {
  EXPECT_EQ(law_after("add m a\ndrop\ncollect", extra(EventKind::leak, 0)), "release");
  EXPECT_EQ(law_after("add m a\nreload m", drift), "restore");
}

TEST(Laws, GradFiresOnTheWrongMode) {
  EXPECT_EQ(law_after("add m a\ncall m", [](Step& step) { step.events[0].grad = true; }), "grad");
}

TEST(Laws, SafeFiresOnASwallowedException) {
  EXPECT_EQ(law_after("add m a throw=post\ncall m", ending(Outcome::done)), "safe");
}

TEST(Laws, SafeFiresOnAnyAbnormalEnd) {
  for (const Outcome outcome :
       {Outcome::threw, Outcome::crashed, Outcome::hang_or_oom, Outcome::refused}) {
    EXPECT_EQ(law_after("add m a", ending(outcome)), "safe");
  }
}

}  // namespace
}  // namespace hookproof
