#include "properties/engine/generate/exhaustive.h"

#include <gtest/gtest.h>

#include <set>

#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/run/runner.h"
#include "properties/subjects/seeded/faults.h"

namespace hookproof {
namespace {

const Rules full = rules_of(*seeded::load(seeded::Fault::none));

std::vector<std::string> texts(const Sequence& sequence) {
  std::vector<std::string> all;
  while (const auto drawn = sequence(all.size())) all.push_back(format(drawn->program));
  return all;
}

TEST(Exhaustive, GivesAsManyDistinctProgramsAsTheRecurrenceShortestFirst) {
  for (const Rules& rules : {full, Rules{{{Feature::post}}}}) {
    for (const std::size_t modules : {1U, 3U}) {
      const Enumeration enumeration(rules, modules, 3);
      const auto all = texts(enumeration.sequence());
      EXPECT_EQ(std::set(all.begin(), all.end()).size(), enumeration.count());
      EXPECT_EQ(all.size(), enumeration.count());
      EXPECT_TRUE(std::ranges::is_sorted(
          all, {}, [](const auto& text) { return std::ranges::count(text, '\n'); }));
      for (const auto& text : all) ASSERT_TRUE(supports(rules, parse(text).program)) << text;
    }
  }
}

TEST(Exhaustive, TheCountsAreThoseWorkedOutByHand) {
  // Four adds, a call and a reset, and after an add its removal too.
  EXPECT_EQ(Enumeration(full, 1, 2).count(), 6 + 4 * 7 + 2 * 6);
  EXPECT_EQ(Enumeration(full, 3, 2).count(), 18 + 12 * 19 + 6 * 18);
}

TEST(Exhaustive, TheShardsTogetherAreTheWhole) {
  const Enumeration enumeration(full, 1, 3);
  std::multiset<std::string> together;
  for (std::size_t shard = 0; shard < 7; ++shard) {
    for (auto& text : texts(enumeration.sequence(shard, 7))) together.insert(std::move(text));
  }
  const auto whole = texts(enumeration.sequence());
  EXPECT_EQ(together, std::multiset(whole.begin(), whole.end()));
}

}  // namespace
}  // namespace hookproof
