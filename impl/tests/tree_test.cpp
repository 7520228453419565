// A Tree stays right while the modules' structure changes under it.
#include <gmock/gmock.h>
#include <torch/torch.h>

#include <random>

#include "logger.h"

namespace hookchain::tests {
namespace {

namespace nn = torch::nn;
using testing::ElementsAre;
using testing::IsEmpty;

struct TreeTest : testing::Test {
  Log log;
  std::vector<Hooked<nn::Identity>> handles;
  std::shared_ptr<nn::Module> root = std::make_shared<nn::Module>();
  Tree tree{root};

  std::shared_ptr<nn::Module> hooked(const std::string& name) {
    add_logger(handles.emplace_back(nn::Identity()).hooks(), log, name);
    return handles.back().ptr();
  }

  Log reached() {
    log.clear();
    tree.reset();
    return log;
  }
};

TEST_F(TreeTest, SeesAModuleThatWasHookedFirstAndGraftedLater) {
  root->register_module("a", hooked("a"));
  const auto branch = std::make_shared<nn::Module>();
  branch->register_module("b", hooked("b"));
  EXPECT_THAT(reached(), ElementsAre("a.reset"));
  handles[0]->register_module("branch", branch);
  EXPECT_THAT(reached(), ElementsAre("a.reset", "b.reset"));
}

TEST_F(TreeTest, ForgetsModulesThatWereReplacedOrUnregistered) {
  root->register_module("branch", std::make_shared<nn::Module>())
      ->register_module("a", hooked("a"));
  EXPECT_THAT(reached(), ElementsAre("a.reset"));
  root->replace_module("branch", hooked("b"));
  EXPECT_THAT(reached(), ElementsAre("b.reset"));
  root->unregister_module("branch");
  EXPECT_THAT(reached(), IsEmpty());
}

TEST_F(TreeTest, ReachesASharedModuleOnceAndPassesOverNullChildren) {
  const auto shared = hooked("a");
  root->register_module("none", std::shared_ptr<nn::Module>());
  root->register_module("first", shared);
  root->register_module("second", shared);
  EXPECT_THAT(reached(), ElementsAre("a.reset"));
  EXPECT_EQ(tree.remove("a"), 1U);
  EXPECT_EQ(tree.remove("a"), 0U);
}

TEST_F(TreeTest, AgreesWithLibTorchsOwnWalkUnderRandomSurgery) {
  constexpr std::size_t count = 8;
  std::vector<std::shared_ptr<nn::Module>> modules{root};
  for (std::size_t i = 1; i < count; ++i) {
    modules.push_back(i % 2 == 1 ? hooked(std::to_string(i)) : std::make_shared<nn::Module>());
  }
  std::mt19937 random(1);
  for (int step = 0; step < 3000; ++step) {
    // Links run from lower to higher indices, so there is no cycle.
    const std::size_t parent = random() % (count - 1);
    const auto& child = modules[parent + 1 + random() % (count - parent - 1)];
    const std::string slot = std::to_string(random() % 3);
    if (!modules[parent]->named_children().contains(slot)) {
      modules[parent]->register_module(slot, child);
    } else if (random() % 2 == 0) {
      modules[parent]->replace_module(slot, child);
    } else {
      modules[parent]->unregister_module(slot);
    }
    const auto inside = root->modules();
    Log expected;
    for (std::size_t i = 1; i < count; i += 2) {
      if (std::count(inside.begin(), inside.end(), modules[i]) > 0)
        expected.push_back(std::to_string(i) + ".reset");
    }
    ASSERT_THAT(reached(), testing::UnorderedElementsAreArray(expected)) << "step " << step;
  }
}

TEST_F(TreeTest, AContextScopeEndsEvenByAnException) {
  struct Cache : Hook {
    std::shared_ptr<State<int>> state = make_state<int>();
  };
  const auto cache = std::make_shared<Cache>();
  root->register_module("a", hooked("a"));
  handles[0].hooks().add("cache", cache);
  const auto fail_in_scope = [&] {
    const ContextScope scope(tree, {"p"});
    EXPECT_TRUE(cache->state->context().has_value());
    throw std::range_error("failed");
  };
  EXPECT_THROW(fail_in_scope(), std::range_error);
  EXPECT_FALSE(cache->state->context().has_value());
}

}  // namespace
}  // namespace hookchain::tests
