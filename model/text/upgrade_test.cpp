// Stored stock-hook lines, and their triggers, become a network's.
#include "model/text/upgrade.h"

#include <gmock/gmock.h>

#include "model/text/format.h"

namespace hookproof {
namespace {

const std::string header = "hookproof 1\n";

std::string upgraded(const std::string& lines) {
  const Program program = parse(header + lines).program;
  EXPECT_EQ(parse(format(program)).program, program);
  return format(program).substr(header.size());
}

TEST(Upgrade, ADeclaredTreeIsKeptAndFlagsBecomeOptions) {
  EXPECT_EQ(upgraded("module m sequential\nmodule m.x linear\nenable groups leaf stream\n"
                     "run steps=3\ndisable groups\ninspect\n"),
            "network tree\nmodule m sequential\nmodule m.x linear\n"
            "enable groups leaf=yes stream=yes\nrun steps\ndisable groups\ninspect\n");
}

TEST(Upgrade, AWholeModelBecomesItsNetwork) {
  EXPECT_EQ(upgraded("module m flux\nenable skip 1 part=attention\nrun guided\ndisable skip\n"),
            "network flux-4\nenable skip-1 part=attention\nrun guided\ndisable skip-1\n");
}

TEST(Upgrade, WhatHeldForTheNextRunEndsAfterIt) {
  EXPECT_EQ(upgraded("module m sequential\nmodule m.x linear\nomit m.x\nraise m.x\nrun\nrun\n"),
            "network tree\nmodule m sequential\nmodule m.x linear\n"
            "enable omit-1\nraise step in=c0\ndisable omit-1\nrun step\n");
}

TEST(Upgrade, ATriggerHoldsOnlyOnTheNetworksOfTranslatedPrograms) {
  EXPECT_THAT(
      upgrade_trigger("disable cache !direct"),
      testing::ElementsAre("disable cache !direct on:tree", "disable cache !direct on:flux-4",
                           "disable cache !direct on:wan-4"));
  EXPECT_THROW(upgrade_trigger("disable cash"), std::invalid_argument);
}

}  // namespace
}  // namespace hookproof
