#include "properties/engine/known.h"

#include <gmock/gmock.h>

#include "model/format.h"
#include "model/traces_test.h"
#include "properties/engine/search.h"
#include "properties/seeded/faults.h"

namespace hookproof {
namespace {

using seeded::Fault;
using Status = KnownList::Status;

/// The lines that are left after steering.
std::string steered(const std::string& trigger, const std::string& operations) {
  const Trigger parsed = parse_trigger(trigger);
  const std::string text = format(steer_around(program_of(operations), any_rules(), {&parsed, 1}));
  return text.substr(format(program_of("")).size());
}

TEST(Trigger, GoesByTheChainAsItIsAndNotByTheText) {
  const std::string apart = "add r a\nadd r b\nadd r c around\nremove r a\n";
  EXPECT_EQ(steered("remove next:around", apart + "remove r b\ncall r\n"), apart + "call r\n");
  const std::string gone = "add r a\nadd r b skip\nremove r b\nremove r a\n";
  EXPECT_EQ(steered("remove next:around", gone), gone);
}

TEST(Trigger, EachConditionHoldsWhereItShouldAndNotElsewhere) {
  const std::string three = "add r a pre\nadd r b second\nadd r c post\nadd r d state\n";
  for (const auto& [trigger, meets, misses] : std::vector<std::array<std::string, 3>>{
           {"add post", "add r a post", "add r a pre"},
           {"add !post", "add r a pre", "add r a post"},
           {"remove newer:state", three + "remove r a", three + "remove r d"},
           {"remove older:pre", three + "remove r d", three + "remove r a"},
           {"remove next:post", three + "remove r a", three + "remove r c"},
           {"remove next:foreign", three + "remove r a", three + "remove r c"},
           {"remove previous:foreign", three + "remove r c", three + "remove r d"},
           {"add other:any", "add r a\nadd r b", "add r a\nadd r b second\nadd r.y c"},
           {"add throws", "add r a throw=attach", "add r a throw=detach"},
           {"remove in:pre", "add r a pre:(remove r a)\ncall r",
            "add r.y a\nadd r b pre:(remove r.y a)\ncall r"},
           {"pre removed", "add r a pre\nadd r b pre:(remove r a)\ncall r", "add r a pre\ncall r"},
           {"context late", "context r p\nadd r.y a state\ncontext r p",
            "add r.y a state\ncontext r p\ncontext r q"},
           {"leave throws", "add r a state\nfail r\ncall r in:(context r p)",
            "add r a state\ncall r in:(context r p)"},
           {"clone", "add r a\nclone", "clone\nadd r a"}}) {
    EXPECT_NE(program_of(steered(trigger, meets)), program_of(meets)) << trigger;
    EXPECT_EQ(program_of(steered(trigger, misses)), program_of(misses)) << trigger;
  }
}

TEST(Trigger, AWrongWordIsNamed) {
  for (const auto& [text, cause] : {std::pair{"", "unknown moment ''"},
                                    {"delete", "unknown moment 'delete'"},
                                    {"add big", "unknown condition 'big'"},
                                    {"add left:pre", "unknown relation 'left'"},
                                    {"add in:scope", "unknown point 'scope'"}}) {
    const std::string trigger = text;
    EXPECT_THAT([&] { parse_trigger(trigger); },
                testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(cause)));
  }
}

struct Outcomes {
  Status status;
  std::size_t findings;
  std::size_t cut_short;
};

Outcomes search_knowing(Fault fault, const std::string& comments) {
  const auto library = seeded::load(fault);
  Worker worker(*library);
  const Source source = parse("hookproof 1\n" + comments +
                              "module m linear\nadd m a\nadd m b around\nremove m a\ncall m");
  const KnownList known(worker, {read_known_bug("bug.hooks", source, Role::both)});
  const auto result = search(worker, {1, {Profile::core}, &known},
                             [](const auto& so_far) { return so_far.programs < 1000; });
  return {known.entries().at(0).status, result.findings.size(), result.cut_short};
}

TEST(KnownList, ASearchGoesRoundABugAndATriggerCostsLessThanAProgram) {
  const Outcomes by_trigger =
      search_knowing(Fault::splice_drops_around, "# when: remove next:around\n");
  const Outcomes by_program = search_knowing(Fault::splice_drops_around, "");
  EXPECT_EQ(by_trigger.status, Status::present);
  EXPECT_EQ(by_trigger.findings + by_program.findings, 0U);
  EXPECT_GT(by_trigger.cut_short, 0U);
  EXPECT_LT(by_trigger.cut_short, by_program.cut_short);
}

TEST(KnownList, ABugThatIsFixedHidesNothing) {
  const Outcomes outcomes = search_knowing(Fault::swap_and_pop, "# when: remove\n");
  EXPECT_EQ(outcomes.status, Status::absent);
  EXPECT_GT(outcomes.findings, 0U);
  EXPECT_EQ(outcomes.cut_short, 0U);
}

TEST(KnownList, ABugThatNowBreaksAnotherLawHidesNothing) {
  const Outcomes outcomes =
      search_knowing(Fault::splice_drops_around, "# Law `gone` is broken.\n# when: remove\n");
  EXPECT_EQ(outcomes.status, Status::changed);
  EXPECT_GT(outcomes.findings, 0U);
}

}  // namespace
}  // namespace hookproof
