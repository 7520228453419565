#include <dlfcn.h>
#include <gmock/gmock.h>
#include <torch/torch.h>

#include <sstream>

#include "logger.h"

namespace hookchain::tests {
namespace {

namespace nn = torch::nn;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;
using torch::Tensor;

std::vector<std::string> paths(const Selection& selection) {
  std::vector<std::string> found;
  for (const auto& item : selection) found.push_back(item.path);
  return found;
}

struct Model : nn::Module {
  nn::Sequential body =
      register_module("body", nn::Sequential(nn::Linear(2, 2), nn::Tanh(), nn::Linear(2, 2)));
  Hooked<nn::Linear> head = register_module("head", nn::Linear(2, 2));
  nn::Dropout plain = register_module("plain", nn::Dropout(0));
  Tensor forward(const Tensor& x) { return plain(head(body->forward(x))); }
};

TEST(Select, GoesByTypeAndByAPatternWhoseWildcardsStayInOnePart) {
  Model model;
  EXPECT_THAT(paths(select<nn::Linear>(model)), ElementsAre("body.0", "body.2", "head"));
  EXPECT_THAT(paths(select<nn::Linear>(model, "*")), ElementsAre("head"));
  EXPECT_THAT(paths(select(model, "b*.[12]")), ElementsAre("body.1", "body.2"));
}

TEST(Select, NeverPassesOverAModuleInSilence) {
  Model model;
  const auto says = [](const char* cause) {
    return ThrowsMessage<std::invalid_argument>(HasSubstr(cause));
  };
  EXPECT_THAT([&] { select(model, "*"); }, says("'body' (torch::nn::SequentialImpl), 'plain'"));
  EXPECT_THAT([&] { select(model, "tail"); }, says("no module whose path matches 'tail'"));
  EXPECT_THAT([&] { select<nn::Conv2d>(model); }, says("no torch::nn::Conv2dImpl"));
}

TEST(Select, RefusesAModuleThatItsParentCallsThroughAPlainHolder) {
  const auto model = std::make_shared<Model>();
  const Hooked<nn::Dropout> beside(model->plain);
  EXPECT_THAT(
      [&] { select(*model, "plain"); },
      ThrowsMessage<std::invalid_argument>(HasSubstr("to a Hooked, in that class's source")));
}

TEST(Select, ByPathKeepsTheTypeOfLibTorchsLayers) {
  nn::Sequential model(nn::Conv2d(1, 1, 1));
  select(*model, "0");
  EXPECT_NO_THROW(model->at<nn::Conv2dImpl>(0));
}

TEST(Select, AdvisesHookingAWholeLayerOfLibTorchAndThatWorks) {
  const Hooked<nn::TransformerEncoderLayer> layer(8, 2);
  const Hooked<nn::Linear> beside(layer->linear1);
  EXPECT_THAT([&] { select(*layer.ptr(), "linear1"); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("hook that whole module")));
  const auto outputs = std::make_shared<Capture>();
  select(*layer.ptr(), "").add("capture", outputs);
  layer(torch::ones({3, 2, 8}));
  EXPECT_EQ(outputs->take().size(), 1U);
}

TEST(Select, AddsToAllOrToNoneAndOneHandleRemovesThem) {
  Model model;
  Log log;
  const auto linears = select<nn::Linear>(model);
  const auto fussy = [&](const std::string& path) {
    if (path == "head") throw std::runtime_error("no");
    return std::make_shared<Logger>(log, path, nullptr);
  };
  EXPECT_THROW(linears.add("a", fussy), std::runtime_error);
  EXPECT_THAT(log, ElementsAre("body.0.attach", "body.2.attach", "body.0.detach", "body.2.detach"));

  const auto capture = std::make_shared<Capture>();
  const Handle handle = linears.add("a", capture);
  EXPECT_THROW(linears.add("a", capture), DuplicateName);
  model.forward(torch::ones({2}));
  EXPECT_TRUE(handle.remove());
  model.forward(torch::ones({2}));
  EXPECT_EQ(capture->outputs().size(), 3U);
}

TEST(Select, TheHooksOfTwoSharedLibrariesRunOnceEach) {
  nn::Sequential model(nn::Linear(2, 2));
  const Tensor plain = model->forward(torch::ones({2}));
  select<nn::Linear>(*model).add("add", post([](const Tensor& output) { return output + 1; }));
  void* function = dlsym(dlopen(PLUG_IN, RTLD_NOW | RTLD_LOCAL), "double_each_linear");
  reinterpret_cast<void (*)(nn::Module&)>(function)(*model);
  EXPECT_TRUE(model->forward(torch::ones({2})).equal((plain + 1) * 2));
}

TEST(Select, ASharedModuleIsOneAndRunsItsHooksInEachPlace) {
  const nn::Tanh shared;
  nn::Sequential model(shared, shared);
  const auto capture = std::make_shared<Capture>();
  select(*model, "1").add("a", capture);
  EXPECT_EQ(select(*model, "*").size(), 1U);
  model->forward(torch::ones({2}));
  EXPECT_EQ(capture->outputs().size(), 2U);
}

/// Each way to intercept a child.
class HookedSequential : public testing::TestWithParam<bool> {
 protected:
  template <class Module>
  std::shared_ptr<Registry> first_of(nn::Sequential& model) {
    return (GetParam() ? select<Module>(*model, "0") : select(*model, "0")).begin()->hooks;
  }
};

TEST_P(HookedSequential, NamesModesClonesAndFilesAreAsWithoutHooks) {
  Log log;
  nn::Sequential model(nn::Linear(2, 2), nn::Dropout(0.5));
  const auto child = model->ptr(0);
  add_logger(*first_of<nn::Linear>(model), log, "a");
  EXPECT_EQ(model->ptr(0), child);
  model->eval();
  model->to(torch::kDouble);
  const auto x = torch::ones({2}, torch::kDouble);
  const auto y = model->forward(x);
  EXPECT_THAT(model->named_parameters().keys(), ElementsAre("0.weight", "0.bias"));

  const auto copy = std::dynamic_pointer_cast<nn::SequentialImpl>(model->clone());
  EXPECT_TRUE(copy->forward(x).equal(y));
  copy->at<nn::LinearImpl>(0).weight.detach().zero_();
  EXPECT_THAT(log, ElementsAre("a.attach", "a.pre", "a.post"));

  std::stringstream file;
  torch::save(model, file);
  nn::Sequential loaded(copy);
  torch::load(loaded, file);
  EXPECT_TRUE(loaded->forward(x).equal(y));
}

TEST_P(HookedSequential, AChildMayTakeSeveralTensorsWithDefaultsAndGiveATuple) {
  using Pair = std::tuple<Tensor, Tensor>;
  nn::Sequential model(nn::MultiheadAttention(4, 2));
  const auto x = torch::randn({3, 1, 4});
  const auto expected = std::get<0>(model->forward<Pair>(x, x, 0 * x)) + 1;
  const auto hooks = first_of<nn::MultiheadAttention>(model);
  hooks->add(std::make_shared<Capture>());
  EXPECT_THAT([&] { model->forward<Pair>(x); }, ThrowsMessage<c10::Error>(HasSubstr("at least 3")));
  hooks->add(around([](Call& call, const Inner& inner) {
    call.arg(2) = 0 * call.arg(2);
    inner();
    inner();
    call.set_output(Pair(std::get<0>(call.output<Pair>()) + 1, Tensor()));
  }));
  EXPECT_TRUE(std::get<0>(model->forward<Pair>(x, x, x)).equal(expected));
}

TEST_P(HookedSequential, AChildCanBeSkippedAndItsHooksGoWithTheModel) {
  Log log;
  {
    nn::Sequential model(nn::Linear(2, 2));
    add_logger(*first_of<nn::Linear>(model), log, "a");
    first_of<nn::Linear>(model)->add(std::make_shared<Skip>());
    EXPECT_TRUE(model->forward(torch::ones({2})).equal(torch::ones({2})));
  }
  EXPECT_THAT(log, ElementsAre("a.attach", "a.detach"));
}

INSTANTIATE_TEST_SUITE_P(Selected, HookedSequential, testing::Bool(),
                         [](const auto& test) { return test.param ? "ByType" : "ByPath"; });

struct Counting : nn::Module {
  int forward(int count) { return count + step; }
  int step = 1;
};

TEST(Select, ByPathAloneHidesAChildsTypeUntilItIsSelectedByType) {
  nn::Sequential model(Counting{});
  const Handle boxed = select(*model, "0").add("a", pre([](Call& call) {
                                                 *call.arg<nn::AnyValue>().try_get<int>() += 10;
                                               }));
  EXPECT_EQ(model->forward<int>(0), 11);
  EXPECT_THROW(model->at<Counting>(0), c10::Error);
  boxed.remove();

  hook_child<Counting>(*model, 0).hooks().add(post<int>([](int count) { return -count; }));
  model->at<Counting>(0).step = 5;
  EXPECT_EQ(model->forward<int>(0), -5);
}

TEST(HookChild, AWrongTypeOrIndexIsRefusedWithTheCause) {
  nn::Sequential model(nn::Linear(2, 2));
  EXPECT_THAT([&] { hook_child<nn::ReLU>(*model, 0); },
              ThrowsMessage<c10::Error>(HasSubstr("LinearImpl")));
  EXPECT_THAT([&] { hook_child<nn::Linear>(*model, 1); },
              ThrowsMessage<c10::Error>(HasSubstr("no child 1")));
}

TEST(TreePrintout, ShowsEachHookedModuleByItsPath) {
  const auto model = std::make_shared<Model>();
  std::ostringstream text;
  text << Tree(model) << '\n';
  select<nn::Linear>(*model, "*.2").add("skip", std::make_shared<Skip>());
  model->head.hooks().add(post([](Call&) {}));
  text << Tree(model);
  EXPECT_EQ(text.str(), R"(hookchain::Tree()
hookchain::Tree(
  body.2: hookchain::Registry(
    (0) skip: hookchain::Skip
  )
  head: hookchain::Registry(
    (0) #1: post(lambda)
  )
))");
}

}  // namespace
}  // namespace hookchain::tests
