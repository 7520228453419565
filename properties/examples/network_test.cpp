// A network of LibTorch modules with toggles, checked from GoogleTest. See docs/networks-cpp.md.
#include <c10/util/ScopeExit.h>
#include <gmock/gmock.h>
#include <hookchain/hookchain.h>
#include <hookproof/network.h>
#include <torch/torch.h>

#include <fstream>

namespace {

namespace nn = torch::nn;
using testing::HasSubstr;
using Model = nn::Sequential;

hookproof::Disable removing(const hookchain::Handle& handle) {
  return [handle] { handle.remove(); };
}

hookproof::Disable steer(Model& model, torch::Device /*device*/) {
  const auto shift = hookchain::post([](const torch::Tensor& output) { return output + 0.5; });
  return removing(hookchain::select(*model, "0").add("steer", shift));
}

hookproof::Disable capture(Model& model, torch::Device /*device*/) {
  const auto look = hookchain::post([](const torch::Tensor& /*output*/) {});
  return removing(hookchain::select(*model, "*").add("look", look));
}

hookproof::Disable offload(Model& model, torch::Device device) {
  return removing(hookchain::align_devices(hookchain::select(*model, "*"), device, {true}));
}

hookproof::Network<Model> network() {
  const auto build = [] {
    Model model(nn::Linear(4, 4), nn::BatchNorm1d(4), nn::Dropout(), nn::Linear(4, 2));
    model->eval();
    return model;
  };
  const auto forward = [](Model& model, torch::Device device) {
    return std::vector{model->forward(torch::randn({3, 4}).to(device))};
  };
  return {build,
          {{"forward", forward}},
          {{"steer", {steer, {.changes_output = true}}}, {"look", {capture}}}};
}

hookproof::CheckResult check(const hookproof::Network<Model>& net) {
  return hookproof::check(
      net, {"--programs=150", "--seed=1", "--out", testing::TempDir() + "hookproof-findings"});
}

/// Checks the network with one more toggle, which is called `extra`.
hookproof::CheckResult check_with(const hookproof::Toggle<Model>& toggle) {
  auto net = network();
  net.toggles.emplace_back("extra", toggle);
  return check(net);
}

TEST(Network, ItsFeaturesCompose) {
  const auto result = check(network());
  EXPECT_TRUE(result.passed()) << result.report;
}

TEST(Network, OffloadingComposesOnTheVirtualDevice) {
  const auto result = check_with({offload, {.offloads = true, .trains = false}});
  if (result.report.find("needs LibTorch 2.9") != std::string::npos) GTEST_SKIP() << result.report;
  EXPECT_TRUE(result.passed()) << result.report;
  EXPECT_THAT(result.report, HasSubstr("virtual"));
}

TEST(Network, AToggleThatRemovesAnothersHookIsFound) {
  const auto result = check_with({[](Model& model, torch::Device /*device*/) -> hookproof::Disable {
    return [model] { hookchain::Tree(model.ptr()).remove("steer"); };
  }});
  EXPECT_EQ(result.status, 1) << result.report;
  EXPECT_THAT(result.report,
              testing::ContainsRegex("enable steer\n.*disable extra\n.*run forward"));
}

TEST(Network, AProbeThatNoLongerFiresIsFound) {
  const auto result = check_with({[](Model& model, torch::Device /*device*/) -> hookproof::Disable {
    return [model] { hookchain::Tree(model.ptr()).remove("probe a"); };
  }});
  EXPECT_THAT(result.report, HasSubstr("fired as [none] instead of [pre a, post a]"));
}

TEST(Network, AHookThatStaysIsFound) {
  const auto result = check_with({[](Model& model, torch::Device /*device*/) -> hookproof::Disable {
    hookchain::select(*model, "3").begin()->hooks->add(std::make_shared<hookchain::Hook>());
    return [] {};
  }});
  EXPECT_THAT(result.report, HasSubstr("each enable and disable of extra left a hook"));
}

TEST(Network, ALostGradientIsFound) {
  const auto result = check_with({[](Model& model, torch::Device /*device*/) {
    const auto cut = hookchain::post([](const torch::Tensor& output) { return output.detach(); });
    return removing(hookchain::select(*model, "0").add("cut", cut));
  }});
  EXPECT_THAT(result.report, HasSubstr("the gradient of 0.bias was missing"));
}

/// Checks an edited network that two threads may use, with this toggle alone.
std::string report_on_edits(const hookproof::Toggle<Model>& toggle,
                            std::vector<std::string> options = {"--programs=1500"}) {
  auto net = network();
  net.toggles = {{"extra", toggle}};
  net.is_edited = net.threads = true;
  const auto out = testing::TempDir() + "hookproof-findings";
  options.insert(options.end(), {"--seed=1", "--out", out});
  return hookproof::check(net, options).report;
}

/// Returns a toggle whose hook runs `around` on the last layer's weight and its call.
template <class Around>
hookproof::Toggle<Model> on_last_weight(Around around) {
  return {[around](Model& model, torch::Device /*device*/) {
    const auto hook = [around, kept = std::make_shared<torch::Tensor>()](auto& call, auto& inner) {
      around(call.module().parameters().front(), *kept, inner);
    };
    return removing(hookchain::select(*model, "3").add("extra", hookchain::around(hook)));
  }};
}

TEST(Network, ASoundToggleSurvivesEveryEdit) {
  EXPECT_THAT(report_on_edits({capture}), HasSubstr("no findings"));
}

TEST(Network, AWeightThatIsHiddenBetweenCallsIsFound) {
  const auto hide = [](const torch::Tensor& weight, torch::Tensor& is_hidden, const auto& inner) {
    if (is_hidden.defined()) weight.data().neg_();
    inner();
    weight.data().neg_();
    is_hidden = weight;
  };
  // A search reports this fault by whichever line shows it first. A known bug is replayed as it is.
  const auto file = testing::TempDir() + "hidden.hooks";
  std::ofstream(file) << "hookproof 1\nenable extra\nrun forward\nread\n";
  const auto report =
      report_on_edits(on_last_weight(hide), {"--programs=1", "--known", file, "--details"});
  EXPECT_THAT(report, HasSubstr("what was read of 3.weight was"));
}

TEST(Network, AHookThatOnlyOneThreadMayRunIsFound) {
  const auto clear_afterwards = [](const torch::Tensor&, torch::Tensor& busy, const auto& inner) {
    TORCH_CHECK(!std::exchange(busy, torch::ones({})).defined(), "a second thread came in");
    const auto afterwards = c10::make_scope_exit([&] { busy.reset(); });
    inner();
  };
  EXPECT_THAT(report_on_edits(on_last_weight(clear_afterwards)),
              testing::AllOf(HasSubstr("a second thread came in"), HasSubstr("overlap forward")));
}

TEST(Network, ATensorThatIsKeptFromInferenceModeIsFound) {
  const auto keep = [](const torch::Tensor&, torch::Tensor& calls, const auto& inner) {
    if (!calls.defined()) calls = torch::zeros({});
    calls.add_(1);
    inner();
  };
  EXPECT_THAT(report_on_edits(on_last_weight(keep)), HasSubstr("inference on"));
}

TEST(Network, AToggleThatShouldChangeTheOutputAndDoesNotIsAMistake) {
  const auto result = check_with(
      {[](Model&, torch::Device) { return hookproof::Disable(); }, {.changes_output = true}});
  EXPECT_EQ(result.status, 3);
  EXPECT_THAT(result.report, HasSubstr("the toggle extra has changes_output, but changes no"));
}

TEST(Network, ACallThatThrowsIsAMistake) {
  auto net = network();
  net.calls["wide"] = [](Model& model, torch::Device /*device*/) {
    return std::vector{model->forward(torch::ones({3, 5}))};
  };
  const auto result = check(net);
  EXPECT_EQ(result.status, 3);
  EXPECT_THAT(result.report,
              testing::AllOf(HasSubstr("`run wide`"), HasSubstr("cannot be multiplied")));
}

}  // namespace
