// The autograd and compile oracles, against expectations worked out on paper. x is 2, y is 3, z is
// 4, and the first module's weight is 2. The nth hook makes 2g + n of a gradient g.
#include <gmock/gmock.h>

#include "model/format.h"
#include "model/oracle.h"
#include "model/parse.h"

namespace hookproof {
namespace {

using testing::ElementsAre;

Plan last_plan(const std::string& lines) {
  const Program program = parse("hookproof 1\n" + lines).program;
  const auto oracle = make_oracle(program, {});
  Plan last;
  for (const Operation& line : program.operations) last = oracle->plan(line);
  return last;
}

std::vector<std::string> facts(const std::string& lines) {
  std::vector<std::string> all;
  for (const Fact& fact : last_plan(lines).expected.facts)
    all.push_back(fact.about + ": " + fact.value);
  return all;
}

TEST(Autograd, HooksRunOldestFirstOnTheSumOfATensorsUses) {
  EXPECT_THAT(facts("mul z x y\nsum z z x\nwatch x a\nwatch x b\nbackward z"),
              ElementsAre("that hook a saw: 4", "that hook b saw: 9", "of y: 2", "of x: 20"));
}

TEST(Autograd, AHookStaysWithTheVersionThatItWasPutOn) {
  EXPECT_THAT(facts("sum y x x\nwatch y a\ninplace y\nwatch y b\nbackward y"),
              ElementsAre("that hook a saw: 8", "that hook b saw: 1", "of x: 34"));
}

TEST(Autograd, AHookOnAViewSurvivesAChangeInPlace) {
  EXPECT_THAT(facts("sum y x x\nview z y\nwatch z a\ninplace y\nbackward z"),
              ElementsAre("that hook a saw: 2", "of x: 10"));
}

TEST(Autograd, AModulesHookRunsForEachCallThatItWasThereFor) {
  EXPECT_THAT(
      facts("module m linear\napply m y x\nwatch-module m a\napply m y y\napply m y y\n"
            "unwatch a\nbackward y"),
      ElementsAre("that hook a saw: 10 for 5, 2 for 1", "of x: 42", "of the weight of m: 70"));
}

TEST(Autograd, EditsFromAHookCountFromTheNextBackward) {
  const std::string hooks = "watch x a once adds removes=b\nwatch x b\nbackward x\n";
  EXPECT_THAT(facts(hooks), ElementsAre("that hook a saw: 1", "that hook b saw: 3", "of x: 8"));
  EXPECT_THAT(facts(hooks + "backward x"),
              ElementsAre("that hook (added by a) saw: 1", "of x: 103"));
}

TEST(Autograd, ARemovalIsTaggedIfTheHooksTensorHasMovedOnWhoeverRemovesIt) {
  const std::string hooks = "sum x x x\nwatch x a removes=b\nwatch x b\n";
  for (const char* removal : {"unwatch b", "backward x"}) {
    EXPECT_FALSE(last_plan(hooks + removal).tags.contains("moved"));
    EXPECT_TRUE(last_plan(hooks + "inplace x\n" + removal).tags.contains("moved"));
  }
}

TEST(Autograd, ALeafOrASavedTensorIsNotChangedInPlace) {
  EXPECT_FALSE(last_plan("inplace x").operation);
  EXPECT_FALSE(last_plan("sum y x x\nview z y\nmul u z x\ninplace y").operation);
}

TEST(Autograd, TheInnermostScopePacksAndOneThatChangesItsInputIsRefused) {
  EXPECT_THAT(facts("pack\npack\nmul z x y"), ElementsAre("that packed: 2"));
  EXPECT_THAT(facts("pack\npack\nendpack\nmul z x y"), ElementsAre("that packed: 1"));
  EXPECT_EQ(last_plan("pack by=mutation\nmul z x y").expected.outcome, Outcome::refused);
}

TEST(Compile, TheTwinIsEveryLineThatActsButTheCompilation) {
  const Plan plan =
      last_plan("end\nfor\nelse\ntap x\nhook a\nscale x x\ncompile\nunhook b\nevaluate");
  EXPECT_EQ(format({{}, plan.twin}), "hookproof 1\nfor\ntap x\nhook a\nevaluate\n");
  EXPECT_TRUE(plan.may_refuse);
  EXPECT_FALSE(last_plan("evaluate").may_refuse);
}

TEST(Compile, ATapIsTaggedIfAnEarlierLineHasReadItsVariable) {
  EXPECT_TRUE(last_plan("combine x y z\ntap z").tags.contains("read"));
  EXPECT_FALSE(last_plan("scale x y\ntap x\ntap x").tags.contains("read"));
}

}  // namespace
}  // namespace hookproof
