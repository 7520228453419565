// The reference on the lifecycle profile and in each dialect. Every expected trace is written out
// from the laws and the libraries' documents, not copied from the reference.
#include <gmock/gmock.h>

#include "model/chain/traces_test.h"

namespace hookproof {
namespace {

using testing::ElementsAre;
using Edits = Dialect::Edits;

Rules flat(Edits edits = Edits::per_phase) {
  Rules rules =
      in({.order = Dialect::Order::flat, .duplicate = Dialect::Duplicate::stacks, .edits = edits});
  rules.first.features.set(Feature::attach, false);
  return rules;
}

TEST(Exceptions, EachEnteredHookIsUnwoundInnermostFirstAndOnlyOnce) {
  const std::string hooks =
      "add r.y a post always\nadd r.y b always throw=pre\nadd r.y c post always\n";
  EXPECT_EQ(last(hooks + "call r.y"), "pre:b unwind:c failed");
  EXPECT_EQ(last(hooks + "call r.y\nfail r.y\ncall r.y"),
            "pre:b forward:y unwind:a unwind:b unwind:c failed");
  EXPECT_EQ(last(hooks + "call r.y\ncall r.y"), "pre:b forward:y post:a post:c");
}

TEST(Exceptions, AHookWhosePostHasBegunIsNotUnwound) {
  EXPECT_EQ(last("add r.y a always throw=post\nadd r.y b always\ncall r.y"),
            "forward:y post:a unwind:b failed");
}

TEST(Exceptions, AFailedAttachLeavesNoHookAndAFreeName) {
  EXPECT_THAT(trace("add r a throw=attach\nlist r\nadd r a"),
              ElementsAre("attach:a failed", "", "attach:a"));
}

TEST(Exceptions, AfterAFailedDetachTheListingDecides) {
  const Program program = program_of("add r.y a pre throw=detach\nremove r.y a\ncall r.y");
  for (const bool kept : {true, false}) {
    Reference reference(program.modules, in({}));
    reference.apply(program.operations[0]);
    reference.apply(program.operations[1]);
    ASSERT_EQ(reference.plan().indeterminate.size(), 1U);
    reference.settle(reference.plan().indeterminate[0], kept);
    EXPECT_EQ(words(program, reference.apply(program.operations[2])),
              kept ? "pre:a forward:y" : "forward:y");
  }
}

TEST(Reactions, RunOnceAndKeepTheirExceptionsToThemselves) {
  EXPECT_THAT(
      trace("add r.y a pre:(call r.y)\nfail r.y\ncall r.y\ncall r.y"),
      ElementsAre("attach:a", "", "pre:a pre:a forward:y caught:y forward:y", "pre:a forward:y"));
}

TEST(Reactions, AnEditToAChildNotYetEnteredAppliesInTheSameForward) {
  EXPECT_EQ(last("add r.x.k a post:(add r.y b pre)\ncall r"),
            "forward:r forward:x forward:k post:a attach:b pre:b forward:y");
}

TEST(Reactions, TheDialectSaysWhatACallSeesOfEdits) {
  const std::string program =
      "add r.y a pre\nadd r.y b pre:(remove r.y a) pre:(add r.y c post)\ncall r.y";
  EXPECT_EQ(last(program), "pre:b detach:a attach:c pre:a forward:y");
  EXPECT_EQ(last(program, in({.edits = Edits::live})), "pre:b detach:a attach:c forward:y");
  EXPECT_EQ(last(program, in({.detach = Dialect::Detach::deferred})),
            "pre:b attach:c pre:a forward:y detach:a");
  EXPECT_EQ(last(program, in({.edits = Edits::unspecified})), "pre:b?");
}

TEST(Reactions, DeferredDetachWaitsForTheOutermostCall) {
  EXPECT_EQ(last("add r.y a pre:(call r.y) post:(remove r.y a)\ncall r.y",
                 in({.detach = Dialect::Detach::deferred})),
            "pre:a pre:a forward:y post:a forward:y post:a detach:a");
}

TEST(Reactions, AHooksOwnNameIsUsedInAttachOnlyWhereThatIsPromised) {
  EXPECT_EQ(last("add r a attach:(add r a)"), "attach:a refused:r");
  EXPECT_EQ(last("add r a detach:(add r a)\nremove r a"), "detach:a attach:a");
  Rules loose = in({});
  loose.first.features.set(Feature::exact_names, false);
  EXPECT_EQ(last("add r a attach:(add r a) attach:(add r b)", loose), "attach:a attach:b!");
}

TEST(Scopes, EndInReverseByAnExceptionToo) {
  EXPECT_THAT(
      trace(
          "add r.y a pre state\nfail r.y\ncall r.y in:(context r p) in:(add r.y b pre)\ncall r.y"),
      ElementsAre("attach:a", "", "attach:b pre:b pre:a@p1 forward:y detach:b failed",
                  "pre:a forward:y"));
}

TEST(Sharing, ASharedModuleRunsInEachPlaceAndIsResetOnce) {
  const std::string shared = "share r.z r.y\nadd r.z a pre state\n";
  EXPECT_EQ(last(shared + "call r"),
            "forward:r forward:x forward:k pre:a forward:y pre:a forward:y");
  EXPECT_EQ(last(shared + "reset r recurse"), "reset:a");
}

TEST(Copies, HaveTheirOwnHooksAndStatesOrNone) {
  const std::string cloned = "add r.y a pre state\ncontext r p\ncall r.y\nclone\ncall r.y\n";
  EXPECT_EQ(last(cloned), "pre:a'@p2 forward:y'");
  EXPECT_EQ(last(cloned + "remove r.y a\nswap\ncall r.y"), "pre:a@p2 forward:y");
  EXPECT_EQ(last(cloned + "clone\ncall r.y"), "pre:a@p3 forward:y");
  EXPECT_EQ(last(cloned, in({.copy = Dialect::Copy::bare})), "forward:y'");
}

TEST(Copies, ADropGoesOnWithTheOthersOrWithNewModules) {
  EXPECT_THAT(trace("add r a\nclone\ndrop\nlist r\ndrop\nlist r",
                    in({.teardown = Dialect::Teardown::detaches})),
              ElementsAre("attach:a", "", "detach:a'", "listed:a", "detach:a", ""));
}

TEST(Release, ARemovedHookMayStayOnlyWhileItsModuleHasOthers) {
  const Program program = program_of("add r a\nadd r b\nremove r a\nremove r b\nadd r.y c\ndrop");
  Reference reference(program.modules, in({}));
  std::vector<std::size_t> retained;
  for (const auto& operation : program.operations) {
    reference.apply(operation);
    reference.apply({0, Collect{}});
    retained.push_back(reference.retained().size());
  }
  EXPECT_THAT(retained, ElementsAre(1, 2, 2, 0, 1, 0));
}

TEST(Release, ACopyMayKeepWhatItsOriginalMight) {
  const Program program = program_of("add r a\nadd r b\nremove r a\nclone\nswap\ndrop");
  Reference reference(program.modules, in({}));
  for (const auto& operation : program.operations) reference.apply(operation);
  EXPECT_THAT(reference.retained(), ElementsAre(0, 1));
}

TEST(GradMode, ANogradHookCoversWhatIsInsideIt) {
  EXPECT_EQ(last("grad on\nadd r.x a nograd\ncall r"), "forward:r+ forward:x forward:k forward:y+");
}

TEST(Flat, GlobalThenPrependedThenTheRestInBothPhases) {
  EXPECT_EQ(last("add r.y a pre post\nadd r.y b pre post prepend\nadd r c pre post global\nadd r.y "
                 "d pre prepend\ncall r.y",
                 flat()),
            "pre:c pre:d pre:b pre:a forward:y post:c post:b post:a");
}

TEST(Flat, EachPhaseHasItsOwnSnapshot) {
  const std::string program =
      "add r.y a pre:(remove r.y b) pre:(add r.y c pre post)\nadd r.y b pre post\ncall r.y";
  EXPECT_EQ(last(program, flat()), "pre:a pre:b forward:y post:c");
  EXPECT_EQ(last(program, flat(Edits::snapshot)), "pre:a pre:b forward:y post:b");
}

TEST(Flat, EveryAlwaysHookThatHasNotRunIsUnwoundInOrder) {
  EXPECT_EQ(last("add r.y a post always\nadd r.y b throw=post\nadd r.y c always\nadd r.y d "
                 "always\ncall r.y",
                 flat()),
            "forward:y post:a post:b unwind:c unwind:d failed");
}

const Dialect grouped{.order = Dialect::Order::flat,
                      .duplicate = Dialect::Duplicate::stacks,
                      .removal = Dialect::Removal::all,
                      .append = Dialect::Append::reattaches};

TEST(Grouped, AnAppendAttachesAgainAndARemovalTakesAll) {
  EXPECT_THAT(trace("add r a\nadd r b\nadd r c replace\nadd r c\nremove r other", in(grouped)),
              ElementsAre("attach:a", "detach:a attach:a attach:b", "detach:a detach:b attach:c",
                          "detach:c attach:c attach:c", "detach:c detach:c"));
}

TEST(TwoRegistries, AFlatSecondOneIsOneLayerAndHasItsOwnNames) {
  const Rules rules{in({}).first, in(grouped).first};
  const std::string hooks =
      "add r.y a pre post\nadd r.y a pre second\nadd r.y c post second\nadd r.y d pre post\n";
  EXPECT_EQ(last(hooks + "call r.y", rules), "pre:d pre:a pre:a forward:y post:a post:c post:d");
  EXPECT_EQ(last(hooks + "remove r.y d second\nlist r.y", rules), "listed:a listed:d");
}

TEST(Keywords, OnlyHooksThatAskSeeAndChangeThem) {
  const Program program = program_of("add r.y a pre\nadd r.y b pre kwargs\ncall r.y kwargs");
  Reference reference(program.modules, in({}));
  Step step;
  for (const auto& operation : program.operations) step = reference.apply(operation);
  // The call passes 3. Hook 1's pre has the factor 7, so it gives 7 * 3 + 8, plus 1 to stay above
  // 0.
  EXPECT_EQ(keyword_of(step.events[0].value), 3U);
  EXPECT_EQ(keyword_of(step.events[1].value), 0U);
  EXPECT_EQ(keyword_of(step.events[2].value), 30U);
}

}  // namespace
}  // namespace hookproof
