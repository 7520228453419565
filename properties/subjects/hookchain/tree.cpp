// The network `tree`, on which stored programs of stock-hook lines run. No search draws it.
#include <torch/torch.h>

#include "hookchain/hookchain.h"
#include "model/program/limits.h"
#include "model/program/tree.h"
#include "properties/subjects/hookchain/networks.h"
#include "properties/subjects/torch_common/device.h"

namespace hookproof {
namespace {

using hookchain::Hooked;
using hookchain::Selection;
using torch::Tensor;
using Modules = std::vector<std::shared_ptr<torch::nn::Module>>;

constexpr std::int64_t width = 128;

/// Applies its own weight, then its children, and then the weights that it is tied to.
struct Node : torch::nn::Module {
  Tensor forward(Tensor x, bool is_reversed, bool is_inside = false) {
    if (calls_itself && !is_inside) {
      x = Hooked<Node>(std::static_pointer_cast<Node>(shared_from_this()))(x, is_reversed, true)
              .to(x.device());
    }
    if (weight.defined()) x = torch::linear(x, weight).tanh();
    for (std::size_t i = 0; i < parts.size(); ++i) {
      const Hooked<Node>& part = parts[is_reversed ? parts.size() - 1 - i : i];
      if (!part->is_omitted) x = part(x, is_reversed).to(x.device());
    }
    for (const Tensor& tied : ties) x = torch::linear(x, tied).tanh();
    return x;
  }

  ModuleId id = 0;
  Tensor weight;
  std::vector<Tensor> ties;
  std::vector<Hooked<Node>> parts;
  bool is_omitted = false;
  bool calls_itself = false;
};

Model build_tree(const std::vector<Module>& modules) {
  std::vector<Hooked<Node>> nodes;
  for (const Module& module : modules) {
    Node& node = *nodes.emplace_back(std::make_shared<Node>());
    node.id = static_cast<ModuleId>(nodes.size() - 1);
    if (module.kind == ModuleKind::linear && !module.shares)
      node.weight =
          node.register_parameter("weight", torch::randn({width, width}) / std::sqrt(width));
  }
  const ModuleTree tree(modules);
  const auto ties = ties_of(modules);
  for (const Hooked<Node>& node : nodes) {
    for (const ModuleId child : tree.children(node->id)) {
      node->register_module("c" + std::to_string(node->parts.size()), nodes[child].ptr());
      node->parts.push_back(nodes[child]);
    }
    for (const ModuleId owner : ties[node->id]) {
      const std::string name = "tied" + std::to_string(node->ties.size());
      node->ties.push_back(node->register_parameter(name, nodes[owner]->weight));
    }
  }
  const auto forward = [root = nodes.front()](const Tensor& x, const std::string& route) {
    return root(x, route == "reversed");
  };
  return {nodes.front().ptr(), forward, {1, width}};
}

/// A module that stands in two places is selected once.
Selection select(const Modules& modules) {
  std::vector<Selection::Item> items;
  for (const auto& module : modules) {
    const auto is_it = [&](const auto& item) { return &item.hooks->module() == module.get(); };
    if (std::ranges::none_of(items, is_it))
      items.push_back(*hookchain::select(*module, "").begin());
  }
  return Selection(std::move(items));
}

/// With `mixed` or `split`, every second child of the root gets its own align_devices() call.
Disable align(Model& model, c10::Device device, const Chosen& chosen) {
  const hookchain::AlignOptions options{.offload = chosen.at("offload") == "yes"};
  const bool by_type = chosen.at("spelling") == "type";
  const c10::Device main = by_type ? device.type() : device;
  c10::Device apart = by_type ? device : device.type();
  if (chosen.at("split") == "yes") apart = other_device(device);
  const bool has_halves = chosen.at("mixed") == "yes" || chosen.at("split") == "yes";
  const Modules children = model.root->children();
  Modules rest = model.root->modules();
  hookchain::Handle hooks;
  for (std::size_t i = 1; has_halves && i < children.size(); i += 2) {
    const Modules half = children[i]->modules();
    std::erase_if(rest, [&](const auto& module) { return std::ranges::count(half, module) > 0; });
    hooks.join(align_devices(select(half), apart, options));
  }
  hooks.join(align_devices(select(rest), main, options));
  return removing(hooks);
}

/// Sets a flag of the module that the program has declared with that id.
Toggle<Model> marking(ModuleId id, bool Node::* flag) {
  const auto enable = [=](Model& model, c10::Device) -> Disable {
    const auto set = [id, flag, modules = model.root->modules()](bool value) {
      for (const auto& module : modules) {
        if (Node& node = *module->as<Node>(); node.id == id) node.*flag = value;
      }
    };
    set(true);
    return [set] { set(false); };
  };
  return {enable, {.changes_output = true}};
}

Toggles toggles_of_a_tree(const Offloader& offloader) {
  const std::vector<std::string> flag{"no", "yes"};
  const auto group = [offloader](Model& model, c10::Device device, const Chosen& chosen) {
    const Selection all = select(model.root->modules());
    if (offloader) return removing(offloader(all, device));
    return removing(offload_groups(
        *all.begin()->hooks, chosen.at("leaf") == "yes" ? all : select(model.root->children()),
        device, {std::stoul(chosen.at("size")), chosen.at("stream") == "yes"}));
  };
  const auto place = [](Model& model, c10::Device device) -> Disable {
    model.root->to(device);
    return [] {};
  };
  const auto cast = [](Model& model, c10::Device) {
    return cast_layers(select(model.root->modules()), torch::kBFloat16);
  };
  Toggles toggles{
      {"align",
       {.options = {.moves = true,
                    .choices = {{"offload", flag},
                                {"mixed", flag},
                                {"split", flag},
                                {"spelling", {"device", "type"}}}},
        .enable_with = align}},
      {"groups",
       {.options = {.moves = true,
                    .excludes = {"align"},
                    .choices = {{"leaf", flag}, {"stream", flag}, {"size", {"1", "2", "3"}}}},
        .enable_with = group}},
      {"place", {place, {.moves = true, .excludes = {"align", "groups"}, .leaves = {"devices"}}}},
      {"cast", hooking(cast, {.changes_output = true, .new_optimizer = true})},
      {"cache", caching()}};
  // A newer hook is further out, so a skip keeps the cache's hook on that block from running.
  for (const std::string block : {"0", "1", "2", "3"})
    toggles.emplace_back("skip-" + block, skipping("c" + block)).second.options.overrides = {
        "cache"};
  for (ModuleId id = 0; id < limits::tree_modules; ++id) {
    toggles.emplace_back("omit-" + std::to_string(id), marking(id, &Node::is_omitted));
    toggles.emplace_back("reenter-" + std::to_string(id), marking(id, &Node::calls_itself));
  }
  return toggles;
}

}  // namespace

void add_tree_network(NetworkLibrary& networks, const Offloader& offloader) {
  const auto builder = [](const std::vector<Module>& modules) {
    return [modules] { return build_tree(modules); };
  };
  const Network<Model> network{.build = builder({{"root", std::nullopt}}),
                               .calls = {{"step", call_once()},
                                         {"steps", call_in_steps()},
                                         {"guided", call_in_steps()},
                                         {"reversed", call_once("reversed")}},
                               .toggles = toggles_of_a_tree(offloader),
                               .blocks = {"root"}};
  ExaminedNetwork& added = networks.add("tree", "", network);
  added.build_tree = [builder](const std::vector<Module>& modules) {
    return detail::without_type(Network<Model>{builder(modules), {}}).build();
  };
  added.info.takes_tree = true;
  for (ToggleInfo& toggle : added.info.toggles) {
    // The stock-hook lines could offload groups without an accelerator.
    toggle.needs_accelerator = toggle.moves && toggle.name != "groups";
    toggle.stays_on_device = toggle.name == "place";
    toggle.kinds = {toggle.name.substr(0, toggle.name.find('-'))};
  }
}

}  // namespace hookproof
