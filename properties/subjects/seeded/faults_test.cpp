// How well the harness finds and shrinks.
#include "properties/subjects/seeded/faults.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "properties/engine/search/search.h"
#include "properties/report/findings_test.h"

namespace hookproof::seeded {
namespace {

constexpr std::uint64_t seeds = 5;

class Seeded : public testing::TestWithParam<SeededFault> {};

TEST_P(Seeded, IsCaughtAndShrunkWithinItsBudget) {
  const SeededFault& fault = GetParam();
  const auto library = load(fault.fault);
  // One mistake may break other laws too.
  const auto wanted = [&](const SearchResult& result) {
    return std::find_if(result.findings.begin(), result.findings.end(),
                        [&](const Finding& finding) { return finding.law() == fault.law; });
  };
  for (std::uint64_t seed = 1; seed <= seeds; ++seed) {
    Worker worker(*library);
    const SearchResult result = search(
        worker,
        {seed, {fault.fault > Fault::none_in_lifecycle ? Profile::lifecycle : Profile::core}},
        [&](const SearchResult& so_far) {
          return so_far.programs < fault.budget && wanted(so_far) == so_far.findings.end();
        });
    const auto finding = wanted(result);
    const auto report = [&] {
      return keep_and_report(result, "seeded:" + std::string(fault.name), seed);
    };
    ASSERT_NE(finding, result.findings.end()) << report();
    EXPECT_FALSE(finding->flaky) << report();
    EXPECT_LE(finding->program.operations.size(), fault.shrunk_size) << report();
  }
}

INSTANTIATE_TEST_SUITE_P(Faults, Seeded, testing::ValuesIn(faults().begin(), faults().end()),
                         [](const auto& test) {
                           std::string name(test.param.name);
                           std::replace(name.begin(), name.end(), '-', '_');
                           return name;
                         });

TEST(SeededControl, TheRegistriesWithoutAFaultAreClean) {
  for (const Fault none : {Fault::none, Fault::none_in_lifecycle}) {
    const auto library = load(none);
    Worker worker(*library);
    const auto result =
        search(worker, {1}, [](const auto& so_far) { return so_far.programs < 10'000; });
    EXPECT_EQ(result.programs, 10'000U);
    EXPECT_TRUE(result.findings.empty()) << keep_and_report(
        result, none == Fault::none ? "seeded:none" : "seeded:none-in-lifecycle", 1);
  }
}

// ci/tests/test_failures.py runs this one, to see what a failing search shows.
TEST(SeededControl, DISABLED_AFaultyRegistryIsNotClean) {
  const auto library = load(Fault::splice_drops_around);
  Worker worker(*library);
  const auto result =
      search(worker, {7}, [](const auto& so_far) { return so_far.findings.empty(); });
  EXPECT_TRUE(result.findings.empty()) << keep_and_report(result, "seeded:splice-drops-around", 7);
}

}  // namespace
}  // namespace hookproof::seeded
