#include <gmock/gmock.h>
#include <torch/torch.h>

#include <cmath>
#include <sstream>

#include "hookchain/hookchain.h"

namespace hookchain::tests {
namespace {

namespace nn = torch::nn;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Capture, ACopySurvivesAnInPlaceLayerAndTheTensorGivesGradients) {
  nn::Sequential model(nn::Identity(), nn::ReLU(nn::ReLUOptions(true)));
  const auto copies = std::make_shared<Capture>();
  const auto tensors = std::make_shared<Capture>(Capture::Keep::tensor);
  select(*model, "0").add("copies", copies);
  select(*model, "1").add("tensors", tensors);
  const auto y = model->forward(torch::ones({}, torch::requires_grad()) * -1);
  EXPECT_EQ(copies->outputs().at(0).item<double>(), -1);
  EXPECT_FALSE(copies->outputs().at(0).requires_grad());
  EXPECT_EQ(torch::autograd::grad({3 * y}, tensors->take()).at(0).item<double>(), 3);
  EXPECT_TRUE(tensors->outputs().empty());
  Tree(model.ptr()).reset();
  EXPECT_TRUE(copies->outputs().empty());
}

TEST(Capture, TakesTheFirstTensorOfARecurrentLayersOutput) {
  const Hooked<nn::LSTM> lstm(2, 5);
  const auto capture = std::make_shared<Capture>();
  lstm.hooks().add(capture);
  const auto output = std::get<0>(lstm(torch::ones({3, 1, 2})));
  EXPECT_TRUE(capture->outputs().at(0).equal(output));
}

TEST(NanFinder, NamesTheFirstModuleAndWhetherItWasHandedOne) {
  const auto root_in_place = [](const torch::Tensor& x) { return x.sqrt_(); };
  nn::Sequential model{nn::Identity(), nn::Functional(root_in_place), nn::Tanh()};
  const NanFinder finder;
  select(*model, "*").add("nan", finder.hooks());
  const auto after = [&](double input) {
    Tree(model.ptr()).reset();
    model->forward(torch::full({2}, input));
    const auto first = finder.first();
    return first ? first->path + (first->in_input ? " handed" : " made") : "none";
  };
  EXPECT_EQ(after(-1), "1 made");
  EXPECT_EQ(after(1), "none");
  EXPECT_EQ(after(NAN), "0 handed");
}

TEST(WeightNorm, KeepsTheOutputAndLearnsLengthAndDirectionApart) {
  const Hooked<nn::Linear> layer(3, 2);
  const auto x = torch::randn({4, 3});
  const auto before = layer(x);
  const Handle handle = layer.hooks().add(weight_norm<nn::Linear>());
  EXPECT_THAT(layer->named_parameters().keys(), ElementsAre("weight_g", "weight_v", "bias"));
  EXPECT_TRUE(layer(x).allclose(before, 1e-5, 1e-6));

  layer->to(torch::kDouble);
  layer(x.to(torch::kDouble)).square().sum().backward();
  const auto parameters = layer->named_parameters();
  const auto& direction = parameters["weight_v"];
  EXPECT_GT(parameters["weight_g"].grad().abs().min().item<double>(), 0);
  // Scaling the direction changes nothing, so its gradient is at right angles to it.
  EXPECT_LT((direction * direction.grad()).sum(1).abs().max().item<double>(), 1e-9);

  parameters["weight_g"].detach().fill_(2);
  const auto normalised = layer(x.to(torch::kDouble));
  handle.remove();
  EXPECT_THAT(layer->named_parameters().keys(), ElementsAre("weight", "bias"));
  EXPECT_TRUE(layer->weight.is_leaf() && layer->weight.is_same(layer->parameters()[0]));
  EXPECT_TRUE(layer->weight.norm(2, 1).allclose(torch::full({2}, 2, torch::kDouble)));
  EXPECT_TRUE(layer(x.to(torch::kDouble)).allclose(normalised));
  EXPECT_NO_THROW(layer->clone());
}

TEST(WeightNorm, ItsPartsAreSavedAndLoaded) {
  Hooked<nn::Conv1d> saved(2, 2, 1);
  Hooked<nn::Conv1d> loaded(2, 2, 1);
  for (const auto* layer : {&saved, &loaded}) layer->hooks().add(weight_norm<nn::Conv1d>(-1));
  std::stringstream file;
  torch::save(saved, file);
  torch::load(loaded, file);
  EXPECT_TRUE(loaded(torch::ones({2, 3})).equal(saved(torch::ones({2, 3}))));
}

TEST(WeightNorm, KeepsZerosAndSharedMemoryAndLearnsFromZero) {
  const Hooked<nn::Linear> layer(nn::LinearOptions(3, 2).bias(false));
  const auto alias = nn::init::zeros_(layer->weight).detach();
  const Handle handle = layer.hooks().add(weight_norm<nn::Linear>());
  EXPECT_TRUE(layer(torch::ones({3})).equal(torch::zeros({2})));
  torch::optim::SGD optimizer(layer->parameters(), 0.05);
  for (int step = 0; step < 200; ++step) {
    optimizer.zero_grad();
    (layer(torch::ones({3})) - 1).square().sum().backward();
    optimizer.step();
  }
  handle.remove();
  EXPECT_TRUE(alias.sum(1).allclose(torch::ones({2}), 1e-3));
  EXPECT_TRUE(layer->clone()->parameters().front().equal(alias));
}

TEST(WeightNorm, ThePlainWeightIsRefusedOutsideItsScopeAndKeptInsideIt) {
  Hooked<nn::Linear> layer(3, 2);
  nn::Linear plain(3, 2);
  layer.hooks().add(weight_norm<nn::Linear>());
  const auto parts = layer->parameters();
  const auto direction = parts[1].detach().mul_(3).clone();
  const auto advises = ThrowsMessage<c10::Error>(HasSubstr("hookchain::PlainWeights"));
  EXPECT_THAT([&] { layer->weight.sum(); }, advises);
  EXPECT_THAT([&] { nn::init::zeros_(layer->weight); }, advises);
  EXPECT_THROW(layer->clone(), c10::Error);
  std::stringstream file;
  torch::save(layer, file);
  EXPECT_THROW(torch::load(plain, file), c10::Error);
  {
    const PlainWeights scope(*layer);
    EXPECT_TRUE(layer->clone()->parameters().front().allclose(direction / 3));
  }
  EXPECT_TRUE(layer->parameters()[0].is_same(parts[0]) && parts[1].equal(direction));
  {
    const PlainWeights scope(*layer);
    nn::init::constant_(layer->weight, 2);
  }
  EXPECT_TRUE(layer(torch::ones({3})).allclose(layer->bias + 6));
}

TEST(WeightNorm, ItsScopeDisturbsNeitherATiedModuleNorAPendingBackward) {
  nn::Sequential model(nn::Linear(2, 2), nn::Linear(2, 2));
  model[1]->parameters()[0].set_data(model[0]->parameters()[0]);
  select(*model, "1").add("norm", weight_norm<nn::Linear>());
  model[1]->parameters()[0].data().mul_(2);
  const auto output = model->forward(torch::ones({2}));
  {
    const PlainWeights scope(*model);
    EXPECT_TRUE(model->clone()->as<nn::Sequential>()->forward(torch::ones({2})).equal(output));
  }
  EXPECT_NO_THROW(output.sum().backward());
}

TEST(WeightNorm, AForwardsWriteToTheProductIsRefused) {
  const Hooked<nn::Embedding> table(nn::EmbeddingOptions(2, 8).max_norm(0.01));
  table.hooks().add(weight_norm<nn::Embedding>());
  EXPECT_THAT([&] { table(torch::arange(2)); }, ThrowsMessage<c10::Error>(HasSubstr("writes to")));
}

TEST(WeightNorm, WhatItCannotDoIsRefusedAndChangesNothing) {
  const Hooked<nn::Linear> layer(3, 2);
  const auto says = [](const char* cause) { return ThrowsMessage<c10::Error>(HasSubstr(cause)); };
  EXPECT_THAT([&] { layer.hooks().add(weight_norm<nn::Conv2d>()); }, says("another type"));
  EXPECT_THAT([&] { layer.hooks().add(weight_norm<nn::Linear>(2)); }, says("no dimension 2"));
  EXPECT_THAT(layer->named_parameters().keys(), ElementsAre("weight", "bias"));
  layer.hooks().add(weight_norm<nn::Linear>());
  EXPECT_THAT([&] { layer.hooks().add(weight_norm<nn::Linear>()); }, says("no parameter 'weight'"));
}

}  // namespace
}  // namespace hookchain::tests
