#include "properties/engine/search/known.h"

#include <gmock/gmock.h>

#include "model/chain/traces_test.h"
#include "model/text/format.h"
#include "properties/engine/run/avoid.h"
#include "properties/engine/search/search.h"
#include "properties/subjects/seeded/faults.h"

namespace hookproof {
namespace {

using seeded::Fault;

/// The lines that are left after steering.
std::string avoiding_known_bugs(const std::string& trigger, const std::string& operations) {
  const Trigger parsed = parse_trigger(trigger);
  const std::string text = format(avoid(program_of(operations), any_rules(), {&parsed, 1}));
  return text.substr(format(program_of("")).size());
}

TEST(Trigger, GoesByTheChainAsItIsAndNotByTheText) {
  const std::string apart = "add r a\nadd r b\nadd r c around\nremove r a\n";
  EXPECT_EQ(avoiding_known_bugs("remove next:around", apart + "remove r b\ncall r\n"),
            apart + "call r\n");
  const std::string gone = "add r a\nadd r b skip\nremove r b\nremove r a\n";
  EXPECT_EQ(avoiding_known_bugs("remove next:around", gone), gone);
}

TEST(Trigger, ARemovalThatIsInTheWayIsTriedAgainBeforeTheLastCalls) {
  const std::string three = "add r a\nadd r b around\nadd r c around\n";
  EXPECT_EQ(avoiding_known_bugs("remove next:around",
                                three + "remove r a\nremove r b\nremove r c\ncall r\n"),
            three + "remove r c\nremove r b\nremove r a\ncall r\n");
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
           {"remove under:detach", "add r a\nadd r b detach:(remove r a)\nremove r b",
            "add r a detach:(remove r b)\nadd r b\nremove r a"},
           {"descend levels>1", "context r p", "context r.y p"},
           {"context overtaken", "context r p\nadd r.y a state\ncontext r p",
            "add r.y a state\ncontext r p\ncontext r q"},
           {"call copied", "add r a\nclone\ncall r", "add r a\nclone\nswap\ncall r"},
           {"collect copied", "add r a\nclone\ncollect", "add r a\nclone\ndrop\ncollect"},
           {"remove replaced", "add r a\nadd r b replace", "add r a\nremove r a"},
           {"clone", "add r a\nclone", "clone\nadd r a"}}) {
    EXPECT_NE(program_of(avoiding_known_bugs(trigger, meets)), program_of(meets)) << trigger;
    EXPECT_EQ(program_of(avoiding_known_bugs(trigger, misses)), program_of(misses)) << trigger;
  }
}

TEST(Trigger, AWrongWordIsNamed) {
  for (const auto& [text, cause] : {std::pair{"", "unknown action ''"},
                                    {"delete", "unknown action 'delete'"},
                                    {"add big", "unknown condition 'big'"},
                                    {"add left:pre", "unknown relation 'left'"},
                                    {"add in:scope", "unknown point 'scope'"}}) {
    const std::string trigger = text;
    EXPECT_THAT([&] { parse_trigger(trigger); },
                testing::ThrowsMessage<std::invalid_argument>(testing::HasSubstr(cause)));
  }
}

struct Outcomes {
  WitnessStatus status;
  std::size_t findings;
  std::size_t cut_short;
};

const std::string splice = "module m linear\nadd m a\nadd m b around\nremove m a\ncall m\n";

/// The files are of one cause.
Outcomes search_knowing(Fault fault, const std::vector<std::string>& files,
                        const Versions& installed = {}) {
  const auto library = seeded::load(fault);
  Workers workers(*library);
  std::vector<Witness> witnesses;
  witnesses.reserve(files.size());
  for (const std::string& text : files) {
    witnesses.push_back(
        read_witness("bug.hooks", parse("hookproof 1\n# cause: one\n" + text), Role::both));
  }
  const KnownList known(workers, witnesses, installed);
  const auto result = search(workers.of(Family::hooks), {1, {Profile::core}, &known},
                             [](const auto& so_far) { return so_far.programs < 1000; });
  EXPECT_EQ(known.entries().size(), 1U);
  return {known.entries().at(0).status, result.findings.size(), result.cut_short};
}

const std::string with_trigger = "# when: remove next:around\n" + splice;

TEST(KnownList, ASearchGoesRoundABugAndATriggerCostsLessThanAProgram) {
  const Outcomes by_trigger = search_knowing(Fault::splice_drops_around, {with_trigger});
  const Outcomes by_program = search_knowing(Fault::splice_drops_around, {splice});
  EXPECT_EQ(by_trigger.status, WitnessStatus::present);
  EXPECT_EQ(by_trigger.findings + by_program.findings, 0U);
  EXPECT_GT(by_trigger.cut_short, 0U);
  EXPECT_LT(by_trigger.cut_short, by_program.cut_short);
}

TEST(KnownList, ABugThatIsFixedHidesNothing) {
  const Outcomes outcomes = search_knowing(Fault::swap_and_pop, {"# when: remove\n" + splice});
  EXPECT_EQ(outcomes.status, WitnessStatus::absent);
  EXPECT_GT(outcomes.findings, 0U);
  EXPECT_EQ(outcomes.cut_short, 0U);
}

TEST(KnownList, ABugThatFailsInANewWayHidesNothing) {
  for (const std::string recorded : {"# Law `gone` is broken.\n", "# fails: once at step 4\n"}) {
    const Outcomes outcomes = search_knowing(Fault::splice_drops_around, {recorded + with_trigger});
    EXPECT_EQ(outcomes.status, WitnessStatus::changed);
    EXPECT_GT(outcomes.findings, 0U);
  }
  const std::string as_it_fails = "# fails: once at step 4, forward m 3, output m 25\n";
  EXPECT_EQ(search_knowing(Fault::splice_drops_around, {as_it_fails + with_trigger}).status,
            WitnessStatus::present);
}

TEST(KnownList, OneWitnessThatPassesTurnsOffTheWholeEntryExceptOnAnOlderRelease) {
  const std::vector<std::string> files{
      with_trigger,
      "# versions: lib 0.10.0, 0.12.0\nmodule m linear\nadd m a\nadd m b around\nremove m a\n"};
  for (const auto& [version, status] : {std::pair{"0.9.0", WitnessStatus::present},
                                        {"0.10.0", WitnessStatus::changed},
                                        {"0.13.0.dev0", WitnessStatus::changed}}) {
    const Outcomes outcomes = search_knowing(Fault::splice_drops_around, files, {{"lib", version}});
    EXPECT_EQ(outcomes.status, status) << version;
    EXPECT_EQ(outcomes.findings > 0, status == WitnessStatus::changed) << version;
  }
}

TEST(KnownList, ABugThatComesBackAfterTheReleaseThatFixedItIsNew) {
  for (const auto& [version, status] :
       {std::pair{"0.9.0", WitnessStatus::present}, {"0.10.0", WitnessStatus::changed}}) {
    EXPECT_EQ(search_knowing(Fault::splice_drops_around, {"# fixed: lib 0.10.0\n" + with_trigger},
                             {{"lib", version}})
                  .status,
              status);
  }
}

TEST(KnownList, OperationsFromATriggerThatWasMetCountAsLost) {
  const auto library = seeded::load(Fault::none);
  const Trigger trigger = parse_trigger("remove next:around");
  Progress progress;
  const Verdict verdict = run(parse("hookproof 1\n" + splice).program, *library, rules_of(*library),
                              progress, {{&trigger, 1}});
  EXPECT_EQ(SearchStats{.run_stats = verdict.run_stats}.share_lost(), 0.5);
}

}  // namespace
}  // namespace hookproof
