#include "properties/engine/shrink/pattern.h"

#include <gtest/gtest.h>

#include "model/text/parse.h"

namespace hookproof {
namespace {

Program on_tree(const std::string& operations) {
  return parse("hookproof 1\nmodule r sequential\nmodule r.x linear\nmodule r.y linear\n" +
               operations)
      .program;
}

const Program splice = on_tree("add r.x a\nadd r.x b around\nremove r.x a\ncall r.x");

TEST(Pattern, MatchesUnderOtherNamesMoreFlagsAndFromAnAncestor) {
  EXPECT_TRUE(contains(
      on_tree("add r.y k pre\nlist r\nadd r.y j twice post\nremove r k recurse\ncall r"), splice));
}

TEST(Pattern, NeedsTheSameOrderFlagsNamesAndModules) {
  for (const char* other : {"add r.x b around\nadd r.x a\nremove r.x a\ncall r.x",
                            "add r.x a\nadd r.x b pre\nremove r.x a\ncall r.x",
                            "add r.x a\nadd r.x b around\nremove r.x b\ncall r.x",
                            "add r.x a\nadd r.y b around\nremove r.x a\ncall r",
                            "add r.x a\nadd r.x b around\nremove r a\ncall r"}) {
    EXPECT_EQ(look_for(splice, on_tree(other)), Containment::absent) << other;
  }
}

TEST(Pattern, KeepsWhichModuleIsInsideWhich) {
  const Program nested = on_tree("add r a\nadd r.x b");
  EXPECT_TRUE(contains(on_tree("add r a\nadd r.y b"), nested));
  EXPECT_FALSE(contains(on_tree("add r.y a\nadd r.x b"), nested));
}

TEST(Pattern, IsFoundAtTheEndOfALongProgram) {
  std::string noise;
  for (int i = 0; i < 500; ++i)
    noise += "add r.x n" + std::to_string(i) + " around\nremove r.y a\n";
  EXPECT_EQ(look_for(splice, on_tree(noise + "call r")), Containment::absent);
  EXPECT_TRUE(contains(on_tree(noise + "remove r.x n498\ncall r"), splice));
}

TEST(Pattern, AnOperationMayBeNestedButANestedOneMustBe) {
  const Program nested = on_tree("add r a\nadd r b around pre:(remove r a)\ncall r");
  EXPECT_EQ(avoid(nested, {&splice, 1}), on_tree("add r a\nadd r b around pre\ncall r"));
  EXPECT_FALSE(contains(on_tree("add r a\nadd r b around pre\nremove r a\ncall r"), nested));
}

TEST(Pattern, SteeringDropsTheLastEditAndKeepsTheRest) {
  EXPECT_EQ(avoid(on_tree("add r a\nadd r b around\nremove r a\ncall r\nremove r b\ncall r"),
                  {&splice, 1}),
            on_tree("add r a\nadd r b around\ncall r\nremove r b\ncall r"));
}

}  // namespace
}  // namespace hookproof
