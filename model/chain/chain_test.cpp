// Every expected trace here is written out from the laws, not copied from the reference.
#include "model/chain/reference.h"

#include <gmock/gmock.h>

#include "model/chain/traces_test.h"
#include "model/program/limits.h"

namespace hookproof {
namespace {

using testing::ElementsAre;
using Teardown = Dialect::Teardown;

TEST(Reference, NewestHookIsOutermost) {
  EXPECT_EQ(last("add r.y a pre post\nadd r.y b pre around post\ncall r.y"),
            "pre:b around:b pre:a forward:y post:a post:b");
}

TEST(Reference, ACallRunsChildrenInOrderInsideTheParentsHooks) {
  EXPECT_EQ(last("add r a pre post\nadd r.x.k b post\nadd r.y c pre\ncall r"),
            "pre:a forward:r forward:x forward:k post:b pre:c forward:y post:a");
}

TEST(Reference, SkipHidesEverythingInsideButKeepsItsOwnPost) {
  EXPECT_EQ(last("add r a pre\nadd r b skip post\nadd r c post\ncall r"), "around:b post:b post:c");
}

TEST(Reference, TwiceRunsEverythingInsideTwice) {
  EXPECT_EQ(last("add r.y a pre\nadd r.y b twice post\ncall r.y"),
            "around:b pre:a forward:y pre:a forward:y post:b");
}

TEST(Reference, RemovalAtAnyPositionKeepsTheOthers) {
  const std::string three = "add r.y a around\nadd r.y b around\nadd r.y c around\n";
  EXPECT_EQ(last(three + "remove r.y a\ncall r.y"), "around:c around:b forward:y");
  EXPECT_EQ(last(three + "remove r.y b\ncall r.y"), "around:c around:a forward:y");
  EXPECT_EQ(last(three + "remove r.y c\ncall r.y"), "around:b around:a forward:y");
}

TEST(Reference, DuplicateAndAbsentNamesChangeNothing) {
  EXPECT_THAT(trace("add r.y a pre\nadd r.y a post\nremove r.y b\ncall r.y"),
              ElementsAre("attach:a", "refused", "", "pre:a forward:y"));
}

TEST(Reference, AReusedNameIsANewHook) {
  EXPECT_THAT(trace("add r a\nadd r b\nremove r a\nadd r a\nlist r"),
              ElementsAre("attach:a", "attach:b", "detach:a", "attach:a", "listed:b listed:a"));
  EXPECT_EQ(last("add r.y a pre state\ncontext r p\ncall r\nremove r.y a\nadd r.y a pre state\n"
                 "context r p\ncall r.y"),
            "pre:a@p1 forward:y");
}

TEST(Reference, RemovalReachesDescendantsOnlyWithRecurse) {
  const std::string hooks = "add r a\nadd r.x a\nadd r.x.k a\nadd r.y a\n";
  EXPECT_EQ(last(hooks + "remove r.x a"), "detach:a");
  EXPECT_EQ(last(hooks + "remove r.x a recurse"), "detach:a detach:a");
}

TEST(Reference, ResetGoesParentFirstAndNewestFirstToStatefulHooks) {
  const std::string hooks =
      "add r.y e state\nadd r.x.k d state\nadd r a state\nadd r b pre\nadd r c state\n";
  EXPECT_EQ(last(hooks + "reset r"), "reset:c reset:a");
  EXPECT_EQ(last(hooks + "reset r recurse"), "reset:c reset:a reset:d reset:e");
}

TEST(Reference, EachContextHasItsOwnState) {
  EXPECT_THAT(trace("add r.y a pre post state\ncontext r p\ncall r.y\ncontext r q\ncall r.y\n"
                    "context r none\ncall r.y\ncontext r p\ncall r.y"),
              ElementsAre("attach:a", "", "pre:a@p1 forward:y post:a@p2", "",
                          "pre:a@q1 forward:y post:a@q2", "", "pre:a forward:y post:a", "",
                          "pre:a@p3 forward:y post:a@p4"));
}

TEST(Reference, ContextReachesOnlyHooksInScopeAtTheTime) {
  EXPECT_EQ(last("context r p\nadd r.y a pre state\ncall r.y"), "pre:a forward:y");
  EXPECT_EQ(last("add r.y a pre state\ncontext r.x p\ncall r.y"), "pre:a forward:y");
}

TEST(Reference, ResetDiscardsEveryContextsState) {
  const std::string used =
      "add r.y a pre state\ncontext r p\ncall r\ncontext r q\ncall r\nreset r.y\n";
  EXPECT_EQ(last(used + "context r p\ncall r.y"), "pre:a@p1 forward:y");
  EXPECT_EQ(last(used + "call r.y"), "pre:a forward:y");
  EXPECT_EQ(last(used + "call r.y", in({.reset = Dialect::Reset::keeps})), "pre:a@q1 forward:y");
}

TEST(Reference, DestructionDetachesWhatIsLeftIfTheDialectSaysSo) {
  const Program program = program_of("add r.y a\nadd r b\nadd r c\nremove r b");
  for (const Teardown teardown : {Teardown::detaches, Teardown::silent}) {
    Reference reference(program.modules, in({.teardown = teardown}));
    for (const auto& operation : program.operations) reference.apply(operation);
    EXPECT_EQ(words(program, reference.destroy()),
              teardown == Teardown::silent ? "" : "detach:a detach:c");
  }
}

TEST(Reference, ValuesFollowTheArithmetic) {
  const Program program = program_of("add r.y a pre around post\ncall r.y");
  Reference reference(program.modules, {});
  reference.apply(program.operations[0]);
  std::vector<Value> values;
  for (const Event& event : reference.apply(program.operations[1]).events)
    values.push_back(event.value);
  // Input 1. pre: 2*1+3. around: 3*5+4. forward of module 2: 16*19+17 = 321.
  // resume: 4*19+5 + 321. post: 5*402+6.
  EXPECT_THAT(values, ElementsAre(1, 5, 19, 402, 2016));
}

TEST(Value, NoTwoCallbacksCommute) {
  for (std::uint32_t a = 0; a < 200; ++a) {
    for (std::uint32_t b = 0; b < 200; ++b) {
      ASSERT_NE(transform(transform(7, Site::pre, a), Site::post, b),
                transform(transform(7, Site::post, b), Site::pre, a));
    }
  }
}

std::string adds(const std::string& module, std::size_t count, const std::string& flags) {
  std::string text;
  for (std::size_t i = 0; i < count; ++i) {
    text.append("add ").append(module).append(" h" + std::to_string(i)).append(flags).append("\n");
  }
  return text;
}

TEST(Reference, RefusesProgramsThatAreTooLargeToRun) {
  const std::string full = adds("r", limits::nested_hooks, "");
  EXPECT_NO_THROW(trace(full + "call r"));
  EXPECT_THROW(trace(full + "add r more"), LimitError);
  EXPECT_THROW(trace(full + "add r.y more\ncall r"), LimitError);
  EXPECT_THROW(trace(adds("r", 40, " twice") + "call r"), LimitError);
}

}  // namespace
}  // namespace hookproof
