// The autograd and compile oracles, against expectations worked out on paper. x is 2, y is 3, z is
// 4, and the first module's weight is 2. The nth hook makes 2g + n of a gradient g.
#include <gmock/gmock.h>

#include "model/oracles/oracle.h"
#include "model/text/format.h"
#include "model/text/parse.h"

namespace hookproof {
namespace {

using testing::ElementsAre;
using testing::IsSupersetOf;

Plan last_plan(const std::string& lines, const StatementDialect& dialect = {}) {
  const Program program = parse("hookproof 1\n" + lines).program;
  const auto oracle = make_oracle(
      program,
      {.first = {}, .statements = std::make_shared<Capabilities>(Capabilities{{}, dialect})});
  Plan last;
  for (const Operation& line : program.operations) last = oracle->plan(line);
  return last;
}

std::vector<std::string> observations(const std::string& lines,
                                      const StatementDialect& dialect = {}) {
  std::vector<std::string> all;
  for (const Observation& observation : last_plan(lines, dialect).expected.observations)
    all.push_back(observation.about + ": " + observation.value);
  return all;
}

TEST(Autograd, HooksRunOldestFirstOnTheSumOfATensorsUses) {
  EXPECT_THAT(observations("mul z x y\nsum z z x\nwatch x a\nwatch x b\nbackward z"),
              ElementsAre("that hook a saw: 4", "that hook b saw: 9", "of y: 2", "of x: 20"));
}

TEST(Autograd, AHookStaysWithTheVersionThatItWasPutOn) {
  EXPECT_THAT(observations("sum y x x\nwatch y a\ninplace y\nwatch y b\nbackward y"),
              ElementsAre("that hook a saw: 8", "that hook b saw: 1", "of x: 34"));
}

TEST(Autograd, AHookOnAViewSurvivesAChangeInPlace) {
  EXPECT_THAT(observations("sum y x x\nview z y\nwatch z a\ninplace y\nbackward z"),
              ElementsAre("that hook a saw: 2", "of x: 10"));
}

TEST(Autograd, AViewsHookThatStaysBehindSeesOnlyWhatWasComputedFromTheOldView) {
  const std::string lines = "sum y x x\nview z y\nwatch z a\nsum u z y\ninplace z\nsum u u z\n";
  EXPECT_THAT(observations(lines + "backward z", {.view_hooks_stay_behind = true}),
              ElementsAre("of x: 4"));
  EXPECT_THAT(observations(lines + "backward u", {.view_hooks_stay_behind = true}),
              ElementsAre("that hook a saw: 1", "of x: 12"));
  EXPECT_THAT(observations(lines + "backward u",
                           {.change_consumes_view = true, .view_hooks_stay_behind = true}),
              ElementsAre("that hook a saw: 3", "of x: 16"));
}

TEST(Autograd, AViewIsOutdatedFromAChangeToItsBaseUntilItIsRead) {
  const auto outdated = [](const std::string& lines) {
    return last_plan("sum y x x\nview z y\n" + lines + "\nwatch z b").tags.contains("outdated");
  };
  EXPECT_TRUE(outdated("inplace y"));
  EXPECT_FALSE(outdated("inplace z"));
  EXPECT_FALSE(outdated("inplace y\nsum u z z"));
}

TEST(Autograd, ATensorIsRewatchedIfItHasHadAHookSinceItsNodeWasRenewed) {
  const std::string lines = "sum y x x\nview z y\nwatch z a\nunwatch a\ninplace y\n";
  EXPECT_TRUE(last_plan(lines + "watch z b").tags.contains("rewatched"));
  EXPECT_FALSE(last_plan(lines + "backward z\nwatch z b").tags.contains("rewatched"));
}

TEST(Autograd, AChangeInPlaceBypassesEveryOtherTensorOfThatMemory) {
  const std::string lines = "sum y x x\nview z y\nview u y\ninplace z\n";
  for (const char* use : {"backward y", "sum v x u", "watch u a", "view v y"})
    EXPECT_TRUE(last_plan(lines + use).tags.contains("bypassed")) << use;
  EXPECT_FALSE(last_plan(lines + "backward z").tags.contains("bypassed"));
}

TEST(Autograd, ABackwardIsTaggedWithTheEditsThatItsHooksMake) {
  const std::string lines = "watch x a once adds\nbackward x\n";
  EXPECT_THAT(last_plan(lines).tags, IsSupersetOf({"removes-itself", "adds"}));
  EXPECT_THAT(last_plan(lines + "backward x").tags, ElementsAre("backward", "tensor"));
}

TEST(Autograd, AModulesHookRunsForEachCallThatItWasThereFor) {
  EXPECT_THAT(
      observations("module m linear\napply m y x\nwatch-module m a\napply m y y\napply m y y\n"
                   "unwatch a\nbackward y"),
      ElementsAre("that hook a saw: 10 for 5, 2 for 1", "of x: 42", "of the weight of m: 70"));
}

TEST(Autograd, EditsFromAHookCountFromTheNextBackward) {
  const std::string hooks = "watch x a once adds removes=b\nwatch x b\nbackward x\n";
  EXPECT_THAT(observations(hooks),
              ElementsAre("that hook a saw: 1", "that hook b saw: 3", "of x: 8"));
  EXPECT_THAT(observations(hooks + "backward x"),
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
  EXPECT_THAT(observations("pack\npack\nmul z x y"), ElementsAre("that packed: 2"));
  EXPECT_THAT(observations("pack\npack\nendpack\nmul z x y"), ElementsAre("that packed: 1"));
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

TEST(Compile, AnUnhookDoesNotEndTheForward) {
  EXPECT_EQ(format({{}, last_plan("unhook a\nscale x x\nevaluate").twin}),
            "hookproof 1\nscale x x\nevaluate\n");
}

TEST(Compile, AnUnguardedTableIsUncheckedOnlyWhileItHasAHookThatTheCompilerMayHaveMissed) {
  const auto checked = [](const std::string& lines) {
    return !last_plan(lines + "\nevaluate", {.empty_tables_are_unguarded = true}).twin.empty();
  };
  EXPECT_FALSE(checked("compile\nevaluate\nhook a inner"));
  EXPECT_FALSE(checked("compile function\nevaluate\nhook a"));
  EXPECT_TRUE(checked("compile\nevaluate\nhook a"));
  EXPECT_TRUE(checked("compile\nhook a inner"));
  EXPECT_TRUE(checked("guard\ncompile\nevaluate\nhook a inner"));
  EXPECT_TRUE(checked("hook b inner\ncompile\nevaluate\nhook a inner"));
  EXPECT_TRUE(checked("compile\nevaluate\nhook a inner\nevaluate\nunhook a"));
}

TEST(Compile, AGraphThatIsTracedOnceIsUncheckedOnlyForTheInputThatItWasTracedWith) {
  const auto checked = [](const std::string& lines) {
    return !last_plan("hook a inner\n" + lines, {.whole_traces_once = true}).twin.empty();
  };
  EXPECT_FALSE(checked("compile whole\nevaluate\nunhook a\nevaluate"));
  EXPECT_TRUE(checked("compile whole\nevaluate\nunhook a\nevaluate negative"));
  EXPECT_TRUE(checked("compile whole\nevaluate\nhook b\nevaluate"));
  EXPECT_TRUE(checked("compile\nevaluate\nunhook a\nevaluate"));
}

TEST(Compile, AnEvaluationIsLeftOutOnlyIfItReachesATapInAForwardThatMayBeReordered) {
  const auto runs = [](const std::string& lines) {
    return last_plan(lines, {.whole_refuses_taps = true}).operation.has_value();
  };
  EXPECT_FALSE(runs("scale x x\nif\ntap x\ncompile whole\nevaluate"));
  EXPECT_TRUE(runs("scale x x\nif\ntap x\ncompile whole\nevaluate negative"));
  EXPECT_TRUE(runs("scale x x\nif\ntap x\ncompile\nevaluate"));
  EXPECT_TRUE(runs("scale x x\ntap x\ncompile whole\nevaluate"));
}

/// The indices of the lines that have the tag.
std::vector<int> tagged(const std::string& tag, const std::string& lines) {
  EXPECT_TRUE(is_tag(Family::compile, tag));
  const Program program = parse("hookproof 1\n" + lines).program;
  const auto oracle = make_oracle(program, {});
  std::vector<int> found;
  for (int index = 0; const Operation& line : program.operations) {
    if (oracle->plan(line).tags.contains(tag)) found.push_back(index);
    ++index;
  }
  return found;
}

TEST(Compile, ALineBeforeTheCompilationKnowsItsWords) {
  EXPECT_THAT(tagged("before:whole", "tap x\ncompile whole\nevaluate"), ElementsAre(0, 1));
  EXPECT_THAT(tagged("before:whole", "tap x\ncompile\ncompile whole"), ElementsAre());
}

TEST(Compile, ALateHookIsTaggedIfItsModuleWasTracedWithNoHooks) {
  EXPECT_THAT(tagged("traced-bare", "compile\nevaluate\nhook a\nhook b inner"), ElementsAre(3));
  EXPECT_THAT(tagged("traced-bare", "hook a at=pre inner\ncompile\nevaluate\nhook b inner"),
              ElementsAre());
}

TEST(Forward, ATapIsTaggedIfItsTensorWasReadInTheGraphThatMadeIt) {
  const std::string lines = "scale x y\ntap y\nif dynamic\ntap x\ntap y\nscale y y\ntap y";
  EXPECT_THAT(tagged("read-before-break", lines), ElementsAre(1, 4));
  EXPECT_THAT(tagged("read-before-condition", lines), ElementsAre(4));
  EXPECT_THAT(tagged("read-before-break", "scale x y\nscale x z\ntap y"), ElementsAre());
  EXPECT_THAT(tagged("read-before-break", "for\ntap x\nscale x x\ncombine y y x"), ElementsAre(1));
}

TEST(Forward, ASumIsTaggedIfItsFirstOperandIsNeededAfterABreak) {
  EXPECT_THAT(tagged("outlives-break", "combine x x y\ncombine x y x\ntap x\ncombine x y x"),
              ElementsAre(1));
}

TEST(Forward, LinesAreTaggedByWhatTheyShareWithABranchOnATensor) {
  EXPECT_THAT(tagged("reads-branch-result", "if dynamic\nscale x x\nscale y x\nend\nscale z x"),
              ElementsAre(2));
  EXPECT_THAT(tagged("reads-branch-result", "scale x y\nif dynamic\nscale y y"), ElementsAre(0));
  EXPECT_THAT(tagged("reads-branch-result", "if\nscale x x\nscale y x"), ElementsAre());
  EXPECT_THAT(tagged("reads-outer-branch", "if dynamic\nscale x x\nif dynamic\nelse\nscale x y"),
              ElementsAre(2));
  EXPECT_THAT(tagged("summed-outside", "if dynamic\nlayer x x\nlayer z y"), ElementsAre(2));
  EXPECT_THAT(tagged("computes", "for\ntap x\nend\nwhile\nwith\nscale x x"), ElementsAre(3, 4));
}

TEST(Forward, ATapIsDisplacedIfSomethingThatItMayNeedComesBeforeIt) {
  EXPECT_THAT(tagged("displaced", "for\ntap x\nend\ntap x\ntap x closure"), ElementsAre(4));
  EXPECT_THAT(tagged("displaced", "if dynamic\ntap x"), ElementsAre(1));
  EXPECT_THAT(tagged("avoidable", "if\ntap x"), ElementsAre(1));
  EXPECT_THAT(tagged("avoidable", "if dynamic\ntap x"), ElementsAre());
}

}  // namespace
}  // namespace hookproof
