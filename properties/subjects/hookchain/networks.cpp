#include "properties/subjects/hookchain/networks.h"

#include <torch/torch.h>

#include "hookchain/hookchain.h"
#include "properties/subjects/network/describe.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

namespace nn = torch::nn;
using hookchain::select;
using Toggles = std::vector<std::pair<std::string, Toggle<Model>>>;

/// A toggle from a function that adds hooks.
template <class Add>
Toggle<Model> hooking(Add add, ToggleOptions options = {}) {
  return {[add](Model& model, c10::Device device) { return removing(add(model, device)); },
          std::move(options)};
}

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

Toggles skipping() {
  const auto cache = [](Model& model, c10::Device) {
    return first_block_cache(select(*model.root, "*"));
  };
  const auto skip = [](Model& model, c10::Device) {
    return select(*model.root, "2").add("skip", std::make_shared<hookchain::Skip>());
  };
  return {{"cache", hooking(cache, {.changes_output = true})},
          {"skip", hooking(skip, {.changes_output = true})}};
}

Toggles operator+(Toggles first, const Toggles& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void add_towers(ShippedNetworks& networks) {
  const Toggles cast{{"cast", casting(at::kBFloat16, {})}};
  const std::vector<std::string> blocks{"root", "0", "2", "3", "4"};
  const auto narrow = [] { return build_tower(8); };
  networks.add({narrow,
                {{"whole", call_once()},
                 {"reversed", call_once("reversed")},
                 {"short", call_once("short")},
                 {"twice", call_once("twice")},
                 {"reentered", call_once("reentered")},
                 {"then-write", call_and_write()}},
                placing() + cast + Toggles{{"split", splitting()}},
                true},
               {.name = "tower",
                .profile = "device",
                .blocks = blocks,
                .trained = {"whole", "reversed", "short", "twice"},
                .turns = 3});
  networks.add({narrow,
                {{"whole", call_once()}, {"steps", call_in_steps()}},
                skipping() + cast + watching() + placing(),
                true},
               {.name = "sampler", .profile = "stock", .blocks = blocks, .trained = {"whole"}});

  // The root's weight stays, beside one group or two. Half a weight is room for all else.
  constexpr std::int64_t width = 128;
  const auto room_for = [](std::int64_t weights) { return (4 * weights + 2) * width * width; };
  networks.add(
      {[] { return build_tower(width); },
       {{"whole", call_once()}, {"reversed", call_once("reversed")}, {"short", call_once("short")}},
       placing(),
       /*is_edited=*/false,
       /*threads=*/true},
      {.name = "wide-tower",
       .profile = "device",
       .blocks = blocks,
       .most_bytes = {{"align", room_for(4)},
                      {"offload", room_for(2)},
                      {"groups", room_for(2)},
                      {"pairs", room_for(3)},
                      {"prefetch", room_for(3)},
                      {"prefetch-pairs", room_for(4)}}});
}

void add_layers(ShippedNetworks& networks) {
  const std::vector<std::string> blocks{"root", "0", "1", "3", "5"};
  // The twin has these two as well, so that it can be trained in the same way.
  const Toggles trained{{"cast", casting(at::kBFloat16, {}, {.changes_output = true})},
                        {"norm", normalising({.changes_output = true})}};
  networks.add({build_layers, {{"forward", call_once()}}, placing() + trained, true, true},
               {.name = "layers",
                .profile = "device",
                .blocks = blocks,
                .trained = {"forward"},
                .turns = 2});
  // Here the twin has no hooks, and the results are equal but for rounding.
  const Toggles rounding{
      {"half-cast",
       casting(at::kHalf, {}, {.trains = false, .excludes = {"lossy-cast"}, .rtol = 0.02})},
      {"lossy-cast", casting(at::kHalf, {.keep_exact = false}, {.trains = false, .rtol = 0.02})},
      {"plain-norm", normalising({.trains = false, .rtol = 0.001})},
      {"prefetch", grouping({1, true}, {})}};
  networks.add({build_layers, {{"forward", call_once()}}, rounding, true, true},
               {.name = "rounded-layers", .profile = "stock", .blocks = blocks});
}

void add_zeroed_layers(ShippedNetworks& networks) {
  const Toggles on_zeros{
      {"norm", normalising({.changes_output = true, .excludes = {"plain-norm"}})},
      {"plain-norm", normalising({.trains = false, .rtol = 0.001})},
      {"offload", aligning(true, {})}};
  networks.add({build_zeroed_layers, {{"forward", call_once()}}, on_zeros, true, true},
               {.name = "zeroed-layers",
                .profile = "stock",
                .blocks = {"root", "0", "2"},
                .trained = {"forward"}});
}

}  // namespace

void ShippedNetworks::add(const Network<Model>& network, Facts facts) {
  ExaminedNetwork made{.declared = detail::without_type(network),
                       .most_bytes = std::move(facts.most_bytes)};
  NetworkInfo& info = made.info = describe(made.declared);
  info.name = std::move(facts.name);
  info.profile = std::move(facts.profile);
  info.turns = facts.turns;
  info.blocks = std::move(facts.blocks);
  offer_probes(info);
  for (CallInfo& call : info.calls) {
    call.has_gradient = facts.trained.contains(call.name);
    call.updates_when_run = facts.updating.contains(call.name);
  }
  networks_.push_back(std::move(made));
}

std::vector<NetworkInfo> ShippedNetworks::infos() const {
  std::vector<NetworkInfo> infos(networks_.size());
  std::ranges::transform(networks_, infos.begin(), &ExaminedNetwork::info);
  return infos;
}

void ShippedNetworks::start(c10::Device device) {
  for (ExaminedNetwork& network : networks_) {
    for (const c10::Device each : {device.is_cuda() ? other_device(device) : device, device}) {
      network.device = each;
      if (!device.is_cuda()) continue;
      NetworkSubject subject(network);
      Observations unused;
      subject.perform(network_line("place"), 0, unused);
      subject.perform(network_line("run", {network.info.calls.back().name}), 0, unused);
      for (const CallInfo& call : network.info.calls) {
        if (call.has_gradient) subject.perform(network_line("train", {call.name}), 0, unused);
      }
      if (!network.info.allows_threads) continue;
      // Each thread that is alive has a workspace of its own, so both must get as far as a product.
      const std::string& call = network.info.calls.back().name;
      Statement overlap = network_line("overlap", {call, call});
      for (const char* thread : {"first", "second"}) overlap.set(thread, "16");
      subject.perform(overlap, 0, unused);
    }
  }
}

std::unique_ptr<StatementSubject> ShippedNetworks::build(const std::string& name) const {
  const auto is_it = [&](const ExaminedNetwork& network) { return network.info.name == name; };
  return std::make_unique<NetworkSubject>(*std::ranges::find_if(networks_, is_it));
}

ShippedNetworks hookchain_networks() {
  ShippedNetworks networks;
  add_towers(networks);
  add_layers(networks);
  networks.add({build_tables,
                {{"forward", call_once()},
                 {"tally", call_once("tally")},
                 {"overwrite", call_once("overwrite")}},
                placing() + watching() + Toggles{{"cast", casting(at::kBFloat16, {})}},
                true},
               {.name = "tables",
                .profile = "device",
                .blocks = {"root", "view", "after_view", "frozen", "tally"},
                .trained = {"forward", "tally"},
                .updating = {"tally", "overwrite"},
                .turns = 2});
  // Campaign folders store each toggle by its position, so a new network must come last.
  add_zeroed_layers(networks);
  return networks;
}

hookchain::Selection all_parts(const Model& model) {
  std::vector<hookchain::Selection::Item> items{*select(*model.root, "").begin()};
  std::ranges::copy(select(*model.root, "*"), std::back_inserter(items));
  return hookchain::Selection(std::move(items));
}

Disable removing(const hookchain::Handle& hooks) {
  return [hooks] { hooks.remove(); };
}

}  // namespace hookproof
