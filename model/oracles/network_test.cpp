// A network's lines: their text, and the twin that the oracle gives each.
#include "model/oracles/network.h"

#include <gmock/gmock.h>

#include "model/text/format.h"
#include "model/text/parse.h"

namespace hookproof {
namespace {

const std::string header = "hookproof 1\n";

const NetworkInfo& network() {
  static const NetworkInfo info{
      .toggles = {{.name = "log", .saves = true, .loads = true, .kinds = {"watching"}},
                  {.name = "lora", .changes_output = true, .wraps = true},
                  {.name = "merged", .trains = false, .needs = {"lora"}, .tolerance = {0.5, 0}},
                  {.name = "skip",
                   .changes_output = true,
                   .has_reference = true,
                   .unlike_reference = {"train f"}},
                  {.name = "offload", .moves = true, .excludes = {"lora"}},
                  {.name = "cache", .can_disable = false}},
      .calls = {{.name = "f", .has_gradient = true},
                {.name = "norm", .has_gradient = true, .updates_when_trained = true}},
      .registries = {{"torch", {{Feature::pre, Feature::post}, {}}}},
      .allows_threads = true};
  return info;
}

const NetworkInfo& edited_network() {
  static const NetworkInfo info = [] {
    NetworkInfo edited = network();
    edited.is_edited = true;
    for (ToggleInfo& toggle : edited.toggles) toggle.saves = toggle.loads = true;
    return edited;
  }();
  return info;
}

/// `lines` has a semicolon after each line but the last.
Plan last_plan(std::string lines, Oracle&& oracle = NetworkOracle(network())) {
  std::ranges::replace(lines, ';', '\n');
  Plan plan;
  for (const Operation& line : parse(header + lines).program.operations) plan = oracle.plan(line);
  return plan;
}

std::string twin_of(const std::string& lines, Oracle&& oracle = NetworkOracle(network())) {
  std::string text;
  for (const Operation& line : last_plan(lines, std::move(oracle)).twin)
    text += (text.empty() ? "" : "; ") + format_operation({}, line);
  return text;
}

TEST(NetworkText, ANetworkLineNamesANetworkAndComesFirst) {
  const std::string text =
      header + "network flux\noverlap f g first=3\nclone saved\nsave pretrained\n";
  EXPECT_EQ(parse(text).program.network, "flux");
  EXPECT_EQ(format(parse(text).program), text);
  for (const char* wrong :
       {"run f\nnetwork flux", "network a\nnetwork b", "network a\nbackward x", "network"}) {
    EXPECT_THROW(parse(header + wrong), ParseError) << wrong;
  }
}

TEST(NetworkOracle, TheTwinOfTwoCallsAtOnceMakesThemInTurn) {
  EXPECT_EQ(twin_of("enable log; enable lora; overlap f norm second=4"),
            "enable lora; both f norm");
  EXPECT_FALSE(last_plan("enable offload; overlap f f").operation);
}

TEST(EditedNetwork, TheTwinRepeatsWhatChangedTheModelAndSkipsWhatCannotBeTrained) {
  const auto twin = [&](const char* lines) {
    return twin_of(lines, NetworkOracle(edited_network()));
  };
  EXPECT_EQ(twin("enable log; fit f by=adagrad; copy; read"), "fit f by=adagrad; read");
  EXPECT_EQ(twin("inference always; fit f; inference off; read"), "inference always; read");
  EXPECT_EQ(twin("run f; inference always; overlap f norm"), "both f norm");
  EXPECT_EQ(twin("to device; read"), "place bare; read");
}

TEST(NetworkOracle, NothingIsSavedOrLoadedWhereTheResultIsNotDefined) {
  EXPECT_EQ(twin_of("enable log; save"), "save");
  EXPECT_FALSE(last_plan("enable skip; save").operation);
  EXPECT_FALSE(last_plan("save pretrained").operation);
  EXPECT_FALSE(last_plan("enable lora; load").operation);
  EXPECT_EQ(twin_of("train norm; enable log; load; run f"), "train norm; load; run f");
}

TEST(NetworkOracle, ATriggerCanNameTheRegistryAndTheModuleOfAProbe) {
  const Tags tags = last_plan("probe a head via=torch; run f").tags;
  EXPECT_TRUE(tags.contains("probed:torch") && tags.contains("probed:head"));
  EXPECT_TRUE(tags.contains("probed:torch@head"));
  EXPECT_FALSE(tags.contains("probed:torch@root"));
  EXPECT_FALSE(last_plan("probe a head via=torch; unprobe a; run f").tags.contains("probed:torch"));
}

TEST(NetworkOracle, ATriggerCanNameAKindOfToggle) {
  EXPECT_TRUE(last_plan("enable log; run f").tags.contains("with:watching"));
  EXPECT_TRUE(last_plan("enable log; disable log; run f").tags.contains("after:watching"));
}

TEST(NetworkText, AProgramWithNoModuleIsANetworksWhateverItsTogglesAreCalled) {
  const std::string text = header + "enable cache size=2\nraise f in=layers.0\nrun guided\n";
  EXPECT_EQ(parse(text).program.family(), Family::network);
  EXPECT_EQ(format(parse(text).program), text);
}

TEST(NetworkText, AFileCannotHoldALineThatIsOnlyForTwins) {
  EXPECT_THROW(parse(header + "enable a\nimitate a\n"), ParseError);
}

TEST(NetworkOracle, TheTwinHasOnlyTheTogglesThatAreOnAndChangeResults) {
  EXPECT_EQ(twin_of("enable log; enable lora; enable merged; run f"), "enable lora; run f");
  EXPECT_EQ(twin_of("enable lora; run f; disable lora; run f"), "run f");
}

TEST(NetworkOracle, TheTwinUsesAReferenceUnlessThatDrawsOtherRandomNumbers) {
  EXPECT_EQ(twin_of("enable skip; run f"), "imitate skip; run f");
  EXPECT_EQ(twin_of("enable skip; train f"), "enable skip; train f");
}

TEST(NetworkOracle, TheTwinIsOnTheSubjectsDevice) {
  EXPECT_EQ(twin_of("enable offload; run f"), "place; run f");
}

TEST(NetworkOracle, TheTwinRepeatsOnlyTheCallsThatUpdateBuffers) {
  EXPECT_EQ(twin_of("train f; train norm; run norm; run f"), "train norm; run f");
  EXPECT_EQ(twin_of("enable lora; train norm; disable lora; run f"),
            "enable lora; train norm; renew; run f");
}

TEST(NetworkOracle, ACopyFollowsItsOwnHistory) {
  EXPECT_EQ(twin_of("enable lora; clone; disable lora; run f"), "run f");
  EXPECT_EQ(twin_of("enable lora; clone; disable lora; swap; run f"), "enable lora; run f");
}

TEST(NetworkOracle, ALineThatTheDeclarationRulesOutHasNoEffect) {
  for (const char* lines :
       {"enable merged", "enable lora; enable offload", "enable offload; enable lora",
        "enable lora; enable merged; disable lora", "enable lora; enable merged; train f",
        "enable cache; disable cache", "enable log; enable log", "enable log; inspect"}) {
    EXPECT_FALSE(last_plan(lines).operation) << lines;
  }
}

TEST(NetworkOracle, AToleranceHoldsAfterItsToggleIsOff) {
  EXPECT_EQ(last_plan("enable lora; run f").tolerance.rtol, 0);
  EXPECT_EQ(last_plan("enable lora; enable merged; disable merged; run f").tolerance.rtol, 0.5);
}

TEST(EditedNetwork, TheTwinRepeatsEachLineThatChangedTheModel) {
  const auto edited = [](const std::string& lines) {
    return twin_of(lines, NetworkOracle(edited_network()));
  };
  EXPECT_EQ(edited("enable log; train f; run f; step; write data; to double; copy; run f"),
            "train f; step; write data; forget keep; to double; run f");
  EXPECT_EQ(edited("enable offload; load; disable offload; save"), "place; load; place back; save");
  EXPECT_EQ(edited("mode train; run f; mode eval; run f; run f"),
            "mode train; run f; mode eval; run f");
}

TEST(EditedNetwork, TheTwinDisablesAToggleWhoseTensorsMayHaveChangedAndThenHasNoReference) {
  const auto edited = [](const std::string& lines) {
    return twin_of(lines, NetworkOracle(edited_network()));
  };
  EXPECT_EQ(edited("enable skip; run f"), "imitate skip; run f");
  EXPECT_EQ(edited("enable skip; write; disable skip; run f"),
            "enable skip; write; disable skip; run f");
}

TEST(TrainingLoop, ALineThatNoSoundLoopWouldHaveIsIgnored) {
  for (const char* lines : {"backward", "step", "forward f; step", "forward f; resume",
                            "forward f nosync; backward; step", "forward f nosync; backward; load",
                            "forward f; backward; clip; forward f", "forward f; backward; train f",
                            "forward f; backward; step keep; step", "repeat f steps; run f"}) {
    EXPECT_FALSE(last_plan(lines).operation) << lines;
  }
}

TEST(TrainingLoop, TheTwinTakesTheSameStepsAndGoesOnWhereTheProgramResumes) {
  EXPECT_EQ(twin_of("enable log; forward f; backward; step; resume; run f"),
            "forward f; backward; step; run f");
}

TEST(TrainingLoop, TheTwinGivesUpAReferenceThatItWouldHaveToDisable) {
  EXPECT_EQ(twin_of("enable skip; forward norm; backward"), "imitate skip; forward norm; backward");
  EXPECT_EQ(twin_of("enable skip; forward norm; backward; disable skip; step"),
            "enable skip; forward norm; backward; disable skip; step");
}

TEST(TrainingLoop, AccumulatingBringsAToleranceAndWithItThePlainOptimizer) {
  EXPECT_EQ(last_plan("forward f; backward; step").tolerance.rtol, 0);
  EXPECT_EQ(twin_of("forward f; backward; forward f; backward; step"),
            "forward f; backward; forward f; backward; step plain");
}

TEST(TrainingLoop, ThatToleranceGrowsWithEachStepThatTheNextForwardSees) {
  const std::string step = "forward f; forward f; backward; step";
  EXPECT_DOUBLE_EQ(last_plan(step).tolerance.rtol, 1e-4);
  EXPECT_DOUBLE_EQ(last_plan(step + "; " + step + "; forward f").tolerance.rtol, 9e-4);
}

TEST(TrainingLoop, StepsMagnifyTheErrorsOfAToggleThatHasATolerance) {
  const std::string inexact = "enable lora; enable merged; disable merged; ";
  const std::string step = "forward f; backward; step; ";
  EXPECT_EQ(last_plan("enable lora; " + step + step + "forward f").tolerance.rtol, 0);
  EXPECT_EQ(last_plan(inexact + "forward f; step; backward").tolerance.rtol, 0.5);
  EXPECT_DOUBLE_EQ(last_plan(inexact + step + step + "forward f").tolerance.rtol, 0.5 + 9e-4);
}

TEST(NetworkOracle, TheReferenceChainSaysWhichProbesFire) {
  const Plan plan = last_plan("probe a m; probe b m; enable log; probe c m; unprobe b; run f");
  EXPECT_THAT(
      plan.expected.observations,
      testing::ElementsAre(Observation{"probes", "of torch on m", "pre c, pre a, post a, post c"}));
}

}  // namespace
}  // namespace hookproof
