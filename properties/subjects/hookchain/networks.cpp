#include "properties/subjects/hookchain/networks.h"

#include <torch/torch.h>

#include "hookchain/hookchain.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

namespace nn = torch::nn;
using hookchain::select;

Toggle<Model> aligning(bool offload, std::vector<std::string> excludes) {
  const auto add = [offload](Model& model, c10::Device device) {
    // The children's device has no index, and must still count as the root's.
    hookchain::Handle hooks = align_devices(select(*model.root, "*"), device.type(), {offload});
    hooks.join(align_devices(select(*model.root, ""), device, {offload}));
    return hooks;
  };
  return hooking(
      add, {.moves = true, .offloads = offload, .excludes = std::move(excludes), .threads = true});
}

Toggle<Model> grouping(hookchain::GroupOptions options, std::vector<std::string> excludes) {
  const auto add = [options](Model& model, c10::Device device) {
    return offload_groups(*all_parts(model).begin()->hooks, select(*model.root, "*"), device,
                          options);
  };
  return hooking(add, {.offloads = true, .excludes = std::move(excludes), .threads = true});
}

/// Toggles that use one hook name exclude each other, and so do those that offload and that do not.
Toggles placing() {
  return {{"align", aligning(false, {"offload", "groups", "pairs", "prefetch", "prefetch-pairs"})},
          {"offload", aligning(true, {})},
          {"groups", grouping({1, false}, {"pairs", "prefetch", "prefetch-pairs"})},
          {"pairs", grouping({2, false}, {"prefetch", "prefetch-pairs"})},
          {"prefetch", grouping({1, true}, {"prefetch-pairs"})},
          {"prefetch-pairs", grouping({2, true}, {})}};
}

/// The tower's block `3` is on the second device, and is tied to one on the first.
Toggle<Model> splitting() {
  const auto add = [](Model& model, c10::Device device) {
    hookchain::Handle hooks = align_devices(select(*model.root, "[13]"), other_device(device));
    hooks.join(align_devices(select(*model.root, "[024]"), device));
    hooks.join(align_devices(select(*model.root, ""), device));
    return hooks;
  };
  return hooking(
      add, {.moves = true,
            .excludes = {"align", "offload", "groups", "pairs", "prefetch", "prefetch-pairs"}});
}

Toggle<Model> casting(at::ScalarType type, hookchain::CastOptions cast,
                      ToggleOptions options = {}) {
  // A cast takes the weights from an accelerator to the host, and its removal takes them back. As
  // with `to()`, neither an optimizer's state nor a graph that awaits its backward pass follows.
  options.new_optimizer = true;
  return hooking(
      [=](Model& model, c10::Device) { return cast_layers(all_parts(model), type, cast); },
      std::move(options));
}

Toggle<Model> normalising(ToggleOptions options) {
  const auto add = [](Model& model, c10::Device) {
    return select<nn::Linear>(*model.root).add("norm", [](const std::string&) {
      return hookchain::weight_norm<nn::Linear>();
    });
  };
  return hooking(add, std::move(options));
}

/// The hooks that only look.
Toggles watching() {
  const auto capture = [](Model& model, c10::Device) {
    return all_parts(model).add("capture", std::make_shared<hookchain::Capture>());
  };
  const auto find_nan = [](Model& model, c10::Device) {
    return all_parts(model).add("nan", hookchain::NanFinder().hooks());
  };
  const auto backward = [](Model& model, c10::Device) {
    const auto look = [](const at::Tensor&, const at::Tensor&) { return at::Tensor(); };
    return all_parts(model).add("backward", hookchain::backward(look));
  };
  return {{"capture", hooking(capture)},
          {"find-nan", hooking(find_nan)},
          {"backward", hooking(backward)}};
}

Toggles operator+(Toggles first, const Toggles& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void add_towers(NetworkLibrary& networks) {
  const Toggles cast{{"cast", casting(at::kBFloat16, {})}};
  const std::vector<std::string> blocks{"root", "0", "2", "3", "4"};
  const auto narrow = [] { return build_tower(8); };
  networks.add("tower", "device",
               Network<Model>{.build = narrow,
                              .calls = {{"whole", call_once()},
                                        {"reversed", call_once("reversed")},
                                        {"short", call_once("short")},
                                        {"twice", call_once("twice")},
                                        {"reentered", call_once("reentered")},
                                        {"then-write", call_and_write()}},
                              .toggles = placing() + cast + Toggles{{"split", splitting()}},
                              .is_edited = true,
                              .blocks = blocks});
  networks.add(
      "sampler", "stock",
      Network<Model>{.build = narrow,
                     .calls = {{"whole", call_once()}, {"steps", call_in_steps()}},
                     .toggles = Toggles{{"cache", caching()}, {"skip", skipping("2")}} + cast +
                                watching() + placing() + Toggles{{"split", splitting()}},
                     .is_edited = true,
                     .blocks = blocks});

  // The root's weight stays, beside one group or two. Half a weight is room for all else.
  constexpr std::int64_t width = 128;
  const std::map<std::string, std::int64_t> weights{{"align", 4},    {"offload", 2},
                                                    {"groups", 2},   {"pairs", 3},
                                                    {"prefetch", 3}, {"prefetch-pairs", 4}};
  Toggles limited = placing();
  for (auto& [name, toggle] : limited)
    toggle.options.most_bytes = (4 * weights.at(name) + 2) * width * width;
  networks.add("wide-tower", "device",
               Network<Model>{.build = [] { return build_tower(width); },
                              .calls = {{"whole", call_once()},
                                        {"reversed", call_once("reversed")},
                                        {"short", call_once("short")}},
                              .toggles = limited,
                              .threads = true,
                              .blocks = blocks});
}

void add_layers(NetworkLibrary& networks) {
  const auto of_layers = [](Toggles toggles) {
    return Network<Model>{.build = build_layers,
                          .calls = {{"forward", call_once()}},
                          .toggles = std::move(toggles),
                          .is_edited = true,
                          .threads = true,
                          .blocks = {"root", "0", "1", "3", "5"}};
  };
  // The twin has these two as well, so that it can be trained in the same way.
  const Toggles trained{{"cast", casting(at::kBFloat16, {}, {.changes_output = true})},
                        {"norm", normalising({.changes_output = true})}};
  networks.add("layers", "device", of_layers(placing() + trained));
  // Here the twin has no hooks, and the results are equal but for rounding.
  const Toggle<Model> plain_norm = normalising({.trains = false, .rtol = 0.001});
  networks.add(
      "rounded-layers", "stock",
      of_layers(
          {{"half-cast",
            casting(at::kHalf, {}, {.trains = false, .excludes = {"lossy-cast"}, .rtol = 0.02})},
           {"lossy-cast",
            casting(at::kHalf, {.keep_exact = false}, {.trains = false, .rtol = 0.02})},
           {"plain-norm", plain_norm},
           {"prefetch", grouping({1, true}, {})}}));
  Network<Model> zeroed =
      of_layers({{"norm", normalising({.changes_output = true, .excludes = {"plain-norm"}})},
                 {"plain-norm", plain_norm},
                 {"offload", aligning(true, {})}});
  zeroed.build = build_zeroed_layers;
  zeroed.blocks = {"root", "0", "2"};
  networks.add("zeroed-layers", "stock", zeroed);
}

}  // namespace

void add_hookchain_networks(NetworkLibrary& networks) {
  add_towers(networks);
  add_layers(networks);
  networks.add("tables", "device",
               Network<Model>{.build = build_tables,
                              .calls = {{"forward", call_once()},
                                        {"tally", call_once("tally")},
                                        {"overwrite", call_once("overwrite")}},
                              .toggles = placing() + watching() +
                                         Toggles{{"cast", casting(at::kBFloat16, {})}},
                              .is_edited = true,
                              .blocks = {"root", "view", "after_view", "frozen", "tally"}});
}

hookchain::Selection all_parts(const Model& model) {
  std::vector<hookchain::Selection::Item> items{*select(*model.root, "").begin()};
  std::ranges::copy(select(*model.root, "*"), std::back_inserter(items));
  return hookchain::Selection(std::move(items));
}

Disable removing(const hookchain::Handle& hooks) {
  return [hooks] { hooks.remove(); };
}

Toggle<Model> caching() {
  const auto add = [](Model& model, c10::Device) {
    return first_block_cache(select(*model.root, "*"));
  };
  return hooking(add, {.changes_output = true});
}

Toggle<Model> skipping(const std::string& path) {
  const auto add = [path](Model& model, c10::Device) {
    return select(*model.root, path).add("skip", std::make_shared<hookchain::Skip>());
  };
  return hooking(add, {.changes_output = true});
}

}  // namespace hookproof
