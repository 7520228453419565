#include "properties/engine/shrink/shrink.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "model/chain/traces_test.h"
#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/generate/generator.h"

namespace hookproof {
namespace {

const std::string header = "hookproof 1\n";

std::string shrunk(const std::string& text, const std::function<bool(const Program&)>& fails) {
  return format(shrink(parse(header + text).program, fails)).substr(header.size());
}

template <class T>
std::ptrdiff_t count(const Program& program) {
  return std::count_if(program.operations.begin(), program.operations.end(),
                       [](const Operation& operation) { return operation.as<T>(); });
}

bool some_add(const Program& program, const std::function<bool(ModuleId, const Add&)>& wanted) {
  return std::any_of(
      program.operations.begin(), program.operations.end(),
      [&](const Operation& op) { return op.as<Add>() && wanted(op.module, *op.as<Add>()); });
}

TEST(Shrink, DropsOperationsModulesFlagsAndOddNames) {
  const auto wraps = [](ModuleId, const Add& add) { return add.spec.around != Around::none; };
  EXPECT_EQ(
      shrunk("module top sequential\nmodule top.one conv2d\nmodule top.two attention\ncall top\n"
             "add top.two odd pre twice post state\nreset top recurse\n",
             [&](const Program& p) { return some_add(p, wraps); }),
      "module root linear\nadd root a around\n");
}

TEST(Shrink, OffersEachCandidateOfOneProgramOnceIfNoneIsAccepted) {
  const Program program = parse(header + "module m linear\nadd m h pre post\ncall m\n").program;
  Candidates candidates(program);
  std::multiset<std::string> offered;
  while (const Program* candidate = candidates.next())
    offered.insert(format(*candidate).substr(header.size()));
  EXPECT_EQ(offered.count("module m linear\ncall m\n"), 1);
  EXPECT_EQ(offered.count("module m linear\nadd m h pre\ncall m\n"), 1);
  EXPECT_EQ(offered.count("module m linear\nadd m h pre post\ncall m\n"), 0);
  EXPECT_EQ(candidates.best(), program);
  EXPECT_EQ(candidates.next(), nullptr);
}

TEST(Shrink, DropsAPairWhoseHalvesAreNeededTogether) {
  const auto balanced = [](const Program& p) {
    return count<Call>(p) == 2 && count<Reset>(p) == count<List>(p);
  };
  EXPECT_EQ(shrunk("module m linear\ncall m\nreset m\ncall m\nlist m\n", balanced),
            "module root linear\ncall root\ncall root\n");
}

TEST(Shrink, KeepsTheDepthAndKindThatMatter) {
  const auto deep_convolution = [](const Program& p) {
    return some_add(p, [&](ModuleId id, const Add&) {
      return p.modules[id].kind == ModuleKind::conv2d && ModuleTree(p.modules).depth(id) > 1;
    });
  };
  EXPECT_EQ(shrunk("module m sequential\nmodule m.a linear\nmodule m.b sequential\n"
                   "module m.b.c conv2d\nadd m.b.c h pre\n",
                   deep_convolution),
            "module root sequential\nmodule root.x conv2d\nadd root.x a\n");
}

TEST(Shrink, KeepsTheOneNameThatMatters) {
  const auto named = [](const Program& p) {
    return count<Add>(p) == 2 &&
           some_add(p, [](ModuleId, const Add& add) { return add.name == "é"; });
  };
  EXPECT_EQ(shrunk("module m linear\nadd m whatever\nadd m é\n", named),
            "module root linear\nadd root a\nadd root é\n");
}

TEST(Shrink, GivesANestedOperationItsOwnLineAndDropsWhatHeldIt) {
  const auto resets = [](const Program& p) { return format(p).find("reset") != std::string::npos; };
  EXPECT_EQ(shrunk("module m sequential\nmodule m.x linear\nshare m.y m.x\n"
                   "call m in:(add m.x a throw=pre post:(list m) detach:(reset m.y recurse))\n",
                   resets),
            "module root linear\nreset root\n");
}

RC_GTEST_PROP(Shrink, OffersOnlyValidPrograms, ()) {
  const Program program = *rc::gen::scale(0.1, programs(any_rules(), true));
  const Program result = shrink(program, [&](const Program& candidate) {
    const std::string text = format(candidate);
    RC_ASSERT(parse(text).program == candidate);
    return std::hash<std::string>{}(text) % 4 == 0;
  });
  RC_ASSERT(result.operations.size() <= program.operations.size());
}

}  // namespace
}  // namespace hookproof
