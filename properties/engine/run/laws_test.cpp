// Each law's property fails on a seeded fault, shrinks, and can be reproduced.
#include "properties/engine/run/laws_test.h"

#include <gmock/gmock.h>

#include <map>

#include "model/text/parse.h"
#include "properties/subjects/seeded/faults.h"

namespace hookproof {
namespace {

using rc::detail::FailureResult;

using Reproductions = std::unordered_map<std::string, rc::detail::Reproduce>;

struct Silent : rc::detail::TestListener {
  void onTestCaseFinished(const rc::detail::CaseDescription& /*each*/) override {}
  void onShrinkTried(const rc::detail::CaseDescription& /*shrink*/, bool /*accepted*/) override {}
  void onTestFinished(const rc::detail::TestMetadata& /*test*/,
                      const rc::detail::TestResult& /*result*/) override {}
};

/// RC_PARAMS=reproduce=... comes to RapidCheck as such a map.
FailureResult failure_of(const seeded::SeededFault& fault, Law law, int programs,
                         const Reproductions& reproductions) {
  const auto library = seeded::load(fault.fault);
  Silent silent;
  rc::detail::TestParams settings;
  settings.seed = 1;
  settings.maxSuccess = programs;
  const auto result = rc::detail::checkTestable([&] { assert_law(law, *library); },
                                                rc::detail::TestMetadata{"law", ""}, settings,
                                                silent, reproductions);
  FailureResult failure;
  result.match(failure);
  return failure;
}

/// A crash would end the test, and only a Worker survives one.
TEST(LawProperties, EachFailsOnItsSmallestSeededFaultAndShrinksNearlyAsFarAsTheCommand) {
  std::map<Law, seeded::SeededFault> smallest;
  for (const seeded::SeededFault& fault : seeded::faults()) {
    if (fault.fault == seeded::Fault::remove_absent_aborts) continue;
    auto& kept = smallest.try_emplace(fault.law, fault).first->second;
    if (fault.shrunk_size < kept.shrunk_size) kept = fault;
  }
  EXPECT_GE(smallest.size(), 10U);
  for (const auto& [law, fault] : smallest) {
    const FailureResult failure = failure_of(fault, law, 5000, {});
    ASSERT_FALSE(failure.counterExample.empty()) << fault.name;
    const std::string& text = failure.counterExample.back().second;
    EXPECT_LE(parse(text).program.operations.size(), fault.shrunk_size + 1) << fault.name << text;

    EXPECT_EQ(failure_of(fault, law, 0, {{"law", failure.reproduce}}).counterExample,
              failure.counterExample);
  }
}

TEST(LawProperties, NonePassesOnASubjectThatReturnsWrongTensors) {
  const auto all = seeded::faults();
  const seeded::SeededFault& wrong = *std::ranges::find(all, Law::ready, &seeded::SeededFault::law);
  for (std::size_t law = 0; law < law_names.size(); ++law) {
    EXPECT_THAT(failure_of(wrong, static_cast<Law>(law), 5000, {}).description,
                testing::HasSubstr("is broken"))
        << law_names.at(law);
  }
}

}  // namespace
}  // namespace hookproof
