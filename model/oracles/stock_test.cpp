// The stock-hook lines: their text, and what the oracle makes of them.
#include <gmock/gmock.h>

#include "model/oracles/oracle.h"
#include "model/text/format.h"
#include "model/text/parse.h"

namespace hookproof {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const std::string network = "hookproof 1\nmodule m flux\n";
const std::string tree =
    "hookproof 1\nmodule m sequential\nmodule m.a linear\nmodule m.b linear\nmodule m.c linear\n";

Plan last_plan(const std::string& text, StatementDialect dialect = {}) {
  const Program program = parse(text).program;
  const auto oracle = make_oracle(
      program,
      {{}, std::nullopt, std::make_shared<const Capabilities>(Capabilities{{}, dialect}), true});
  Plan plan;
  for (const Operation& line : program.operations) plan = oracle->plan(line);
  return plan;
}

std::string twin_of(const std::string& lines) {
  const Program twin{parse(network + "run").program.modules, last_plan(network + lines).twin};
  return format(twin).substr(network.size());
}

TEST(StockText, OptionsInAnyOrderAndCaseReadAsTheCleanLine) {
  EXPECT_EQ(format(parse(network + "Enable\tGROUPS Stream SIZE=2\r\nrun steps=1").program),
            network + "enable groups size=2 stream\nrun\n");
}

TEST(StockText, BadLinesNameTheirCause) {
  for (const auto& [lines, cause] :
       std::vector<std::pair<std::string, std::string>>{{"enable", "one of align"},
                                                        {"enable magic", "not 'magic'"},
                                                        {"enable groups size=9", "one of 1, 2, 3"},
                                                        {"enable groups leaf leaf", "repeated"},
                                                        {"run fast", "steps="},
                                                        {"enable skip", "the block"},
                                                        {"run\ncall m", "probe-hook"}}) {
    const std::string text = network + lines;
    EXPECT_THAT([&] { parse(text); }, ThrowsMessage<ParseError>(HasSubstr(cause))) << lines;
  }
}

TEST(StockOracle, TheTwinHasOnlyTheHooksThatAreOnAndChangeResults) {
  EXPECT_EQ(twin_of("enable skip 1\nenable groups\nrun\nenable cache\nenable cast\ndisable skip\n"
                    "run steps=2"),
            "place\nenable cache\nenable cast\nrun steps=2\n");
}

TEST(StockOracle, ATurnLastsForOneRun) {
  EXPECT_EQ(twin_of("raise m\nrun"), "raise m\nrun\n");
  EXPECT_EQ(twin_of("raise m\nrun\nrun"), "run\n");
}

TEST(StockOracle, EnablingTwiceOrDisablingWhatIsOffDoesNothing) {
  EXPECT_FALSE(last_plan(network + "enable cast\nenable cast").operation);
  EXPECT_FALSE(last_plan(network + "disable cache").operation);
  EXPECT_TRUE(last_plan(network + "enable skip 0\nenable skip 1").operation);
}

TEST(StockOracle, ADialectMayRefuseToUndoACast) {
  const std::string text = network + "enable cast\ndisable cast";
  EXPECT_EQ(last_plan(text).expected.outcome, Outcome::done);
  EXPECT_EQ(last_plan(text, {.cast_is_final = true}).expected.outcome, Outcome::refused);
}

TEST(StockOracle, ThePeakIsTheGroupsThatShouldBeResident) {
  const auto peak = [](const std::string& lines) {
    return last_plan(tree + lines + "\nrun", {.bounded = true}).bounds.front().most;
  };
  EXPECT_EQ(peak("enable groups"), 1);
  EXPECT_EQ(peak("enable groups stream"), 2);
  EXPECT_EQ(peak("enable groups size=2"), 2);
  EXPECT_EQ(peak("enable align"), 3);
  EXPECT_EQ(peak("tie m.a m.b\nenable align offload"), 1 + 1);
  EXPECT_EQ(last_plan(tree + "enable groups\nrun").bounds.front().most, std::nullopt);
}

}  // namespace
}  // namespace hookproof
