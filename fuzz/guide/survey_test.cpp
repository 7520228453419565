#include "fuzz/guide/survey.h"

#include <gtest/gtest.h>

namespace hookproof {
namespace {

/// Returns the switches of each program that has a toggle, after `then` if all have met it by then.
std::vector<std::string> surveyed(std::deque<std::string> words, const Words& fruitful) {
  const NetworkInfo network{.toggles = {{.name = "lora"}}, .calls = {{.name = "f"}}};
  Survey survey(network, std::move(words));
  std::vector<std::string> found;
  Words seen;
  while (const auto program = survey.next()) {
    const std::string switches = (*program->operations.front().as<Statement>())["options"];
    const auto has = [&](const char* word) { return switches.find(word) != std::string::npos; };
    const bool is_accepted = !has("bad") && !(has("a=") && has("rival"));
    bool is_new = false;
    for (const std::string_view word : is_accepted ? split(switches) : split(""))
      is_new |= seen.emplace(word).second && fruitful.contains(word);
    if (program->operations.size() > 1)
      found.push_back(survey.left() > 0 ? switches : "then " + switches);
    survey.learn(is_accepted, is_new);
  }
  return found;
}

TEST(Survey, TriesAcceptedSwitchesTogetherAndThenTheFruitfulOnesAlone) {
  const std::vector<std::string> due{"a=1 b=1 c=1", "rival=1", "a=2", "then a=1", "then c=1"};
  EXPECT_EQ(surveyed({"a=1", "bad=1", "b=1", "rival=1", "a=2", "c=1"}, {"a=1", "c=1", "a=2"}), due);
}

TEST(Survey, EndsAtOnceIfTheModelRejectsEverySwitch) {
  EXPECT_TRUE(surveyed({"bad=1", "bad=2"}, {}).empty());
}

}  // namespace
}  // namespace hookproof
