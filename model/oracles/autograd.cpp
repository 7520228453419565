// The oracle for the autograd lines: reverse-mode differentiation of single numbers. A node is one
// version of one tensor, and a hook stays with the version that it was put on.
#include <algorithm>
#include <map>

#include "model/oracles/oracle.h"
#include "model/program/gradient.h"
#include "model/text/format.h"

namespace hookproof {
namespace {

/// A line whose result would be larger is left out, so that the numbers stay exact.
constexpr double largest_value = 1000;

class AutogradOracle : public Oracle {
 public:
  AutogradOracle(const std::vector<Module>& modules, const Rules& rules)
      : dialect_(rules.statement_dialect()) {
    for (ModuleId id = 0; id < modules.size(); ++id) {
      const Module& module = modules[id];
      weights_.push_back(leaf("of the weight of " + format_path(modules, id), weight_value(id)));
      if (module.tie) weights_[module.parent.value_or(0)] = weights_[module.shares.value_or(0)];
    }
  }

  Plan plan(const Operation& operation) override {
    count_line();
    Plan plan{operation};
    Statement& line = *plan.operation->as<Statement>();
    if (!scopes_.empty()) plan.tags.insert("packing");
    if (scopes_.size() > 1) plan.tags.insert("nested");
    if (is_undefined_ || !take(line, operation.module, plan)) return {};
    add_tags(line, "", plan.tags);
    return plan;
  }

  void explain(Failure& failure) const override {
    const Observation* seen = failure.wrong_observation().second;
    failure.law = Law::grad;
    failure.phrase = failure.describe_difference();
    if (seen && seen->kind == "closure") {
      failure.law = Law::safe;
      failure.phrase = seen->value;
    } else if (failure.wrong_kind().empty() && is_undefined_) {
      failure.phrase = "a pack hook that changes its input in place was not rejected";
    }
  }

 private:
  using NodeId = std::size_t;
  using TensorId = std::size_t;

  /// A node's inputs always have smaller ids than the node.
  struct Node {
    /// Each input, and the derivative of this node with respect to it.
    std::vector<std::pair<NodeId, double>> inputs;
    std::string leaf{};
    /// The number of the pack scope that stored the tensors which this node saved, or zero.
    std::size_t scope = 0;
    /// If this node is where a module's input enters the module: the node of its output.
    NodeId output = 0;
  };
  struct Tensor {
    NodeId node;
    /// The tensor whose memory this is a view of, or else the tensor itself. `value` and `fixed`
    /// are kept in the base.
    TensorId base;
    double value = 0;
    /// A library would refuse to change it in place, or refuse the backward after that.
    bool fixed = false;
    /// It is a view whose memory has been changed in place.
    bool stale = false;
    /// Its memory has been changed in place through another tensor.
    bool bypassed = false;
    /// It is a bypassed view that no line has read since. A library may renew its node only then.
    bool outdated = false;
    /// How many times its node has been renewed, and whether it has had a hook since the last time.
    std::size_t renewals = 0;
    bool watched = false;

    void renew() {
      ++renewals;
      outdated = watched = false;
    }
  };
  struct Hook {
    std::string name;
    std::size_t number = 0;
    TensorId tensor = 0;
    std::optional<ModuleId> module{};
    /// A tensor's hook has one node. A module's hook has one for each call of the module.
    std::vector<NodeId> nodes{};
    bool alive = true;
    bool once = false;
    bool adds = false;
    std::string removes{};
    /// Tensor::renewals at the time when the hook was put on the tensor.
    std::size_t renewals = 0;
  };
  struct Scope {
    std::size_t number;
    std::string by;
  };

  /// Returns false if the line has no effect.
  bool take(Statement& line, ModuleId module, Plan& plan) {
    if (line.is("mul") || line.is("sum")) return combine(line, plan);
    if (line.is("apply")) return apply(line, module, plan);
    if (line.is("inplace")) return change(named(line["tensor"]), plan);
    if (line.is("unwatch")) return unwatch(line["hook"], plan);
    if (line.has("hook")) return watch(line, module, plan);
    if (line.is("backward")) {
      plan.expected.observations = backward(read(named(line["tensor"]), plan.tags).node, plan.tags);
    } else if (line.is("view")) {
      const Tensor viewed = read(named(line["tensor"]), plan.tags);
      tensors_.push_back({node({{{viewed.node, 1}}}), viewed.base});
      names_[line["result"]] = tensors_.size() - 1;
    } else if (line.is("pack")) {
      if (!scopes_.empty() && dialect_.scopes_do_not_nest) return false;
      scopes_.push_back({++opened_, line["by"]});
    } else {
      if (scopes_.empty()) return false;
      scopes_.pop_back();
    }
    return true;
  }

  NodeId node(Node made) {
    nodes_.push_back(std::move(made));
    return nodes_.size() - 1;
  }
  TensorId tensor(Node made, double value) {
    tensors_.push_back({node(std::move(made)), tensors_.size(), value});
    return tensors_.size() - 1;
  }
  TensorId leaf(std::string about, double value) {
    const TensorId id = tensor({{}, std::move(about)}, value);
    tensors_[id].fixed = true;
    return id;
  }
  TensorId named(const std::string& name) {
    if (!names_.contains(name)) names_[name] = leaf("of " + name, leaf_value(name));
    return names_[name];
  }
  Tensor& base_of(TensorId id) { return tensors_[tensors_[id].base]; }
  Tensor& read(TensorId id, Tags& tags) {
    Tensor& tensor = tensors_[id];
    if (tensor.bypassed) tags.insert("bypassed");
    if (tensor.outdated) tensor.renew();
    return tensor;
  }

  /// Both factors are saved for the backward.
  TensorId product(TensorId left, NodeId left_node, TensorId right, Plan& plan) {
    base_of(left).fixed = base_of(right).fixed = true;
    Node made{{{left_node, base_of(right).value}, {tensors_[right].node, base_of(left).value}}};
    const std::string by = scopes_.empty() ? "" : scopes_.back().by;
    if (by == "copy") {
      made.scope = scopes_.back().number;
      plan.expected.observations.push_back({"scope", "that packed", std::to_string(made.scope)});
    }
    // The hook has run by then, so nothing more can be expected of the program.
    is_undefined_ = by == "mutation";
    if (is_undefined_) plan.expected.outcome = Outcome::refused;
    return tensor(std::move(made), base_of(left).value * base_of(right).value);
  }

  bool combine(const Statement& line, Plan& plan) {
    const TensorId left = named(line["tensor"]);
    const TensorId right = named(line["other"]);
    if (base_of(left).value * base_of(right).value > largest_value) return false;
    read(left, plan.tags);
    read(right, plan.tags);
    names_[line["result"]] = line.is("mul")
                                 ? product(left, tensors_[left].node, right, plan)
                                 : tensor({{{tensors_[left].node, 1}, {tensors_[right].node, 1}}},
                                          base_of(left).value + base_of(right).value);
    return true;
  }

  bool apply(Statement& line, ModuleId module, Plan& plan) {
    const TensorId input = named(line["tensor"]);
    if (base_of(input).value > largest_value) return false;
    // No library promises which tensors a checkpoint saves inside a pack scope.
    if (!scopes_.empty()) line.set("checkpoint", "");
    const NodeId entry = node({{{read(input, plan.tags).node, 1}}});
    const TensorId output = names_[line["result"]] = product(input, entry, weights_[module], plan);
    nodes_[entry].output = tensors_[output].node;
    for (Hook& hook : hooks_) {
      if (!hook.alive || hook.module != module) continue;
      hook.nodes.push_back(entry);
      tensors_[output].fixed = dialect_.hooked_output_is_fixed;
    }
    return true;
  }

  /// The change consumes the base's old version, and the hooks of its views go there. Where they
  /// stay behind instead, they see only the gradient of what was computed from the view before.
  bool change(TensorId changed, Plan& plan) {
    const TensorId base = tensors_[changed].base;
    if (tensors_[base].fixed || tensors_[base].value > largest_value) return false;
    const NodeId old = tensors_[base].node;
    const NodeId consumed = dialect_.change_consumes_view ? tensors_[changed].node : old;
    tensors_[base].node = node({{{consumed, inplace_factor}}});
    tensors_[base].bypassed |= changed != base;
    tensors_[base].renew();
    tensors_[base].value *= inplace_factor;
    for (TensorId view = base + 1; view < tensors_.size(); ++view) {
      if (tensors_[view].base != base) continue;
      plan.tags.insert("viewed");
      for (Hook& hook : hooks_) {
        if (hook.module || hook.nodes.front() != tensors_[view].node) continue;
        if (!dialect_.view_hooks_stay_behind) hook.nodes = {old};
        if (hook.alive) plan.tags.insert("watched-view");
      }
      tensors_[view].node = node({{{tensors_[base].node, 1}}});
      tensors_[view].stale = true;
      if (view == changed) {
        tensors_[view].renew();
      } else {
        tensors_[view].bypassed = tensors_[view].outdated = true;
      }
    }
    return true;
  }

  /// Returns null if no hook of that name is alive.
  Hook* find(const std::string& name) {
    for (Hook& hook : hooks_) {
      if (hook.alive && hook.name == name) return &hook;
    }
    return nullptr;
  }

  bool watch(const Statement& line, ModuleId module, Plan& plan) {
    if (find(line["hook"])) return false;
    Hook hook{.name = line["hook"],
              .number = ++watches_,
              .once = line.has("once"),
              .adds = line.has("adds")};
    if (line.is("watch-module")) {
      hook.module = module;
    } else {
      hook.tensor = line.is("watch") ? named(line["tensor"]) : weights_[module];
      attach(hook, plan.tags);
      if (!nodes_[hook.nodes.front()].leaf.empty()) plan.tags.insert("leaf");
      if (tensors_[hook.tensor].stale) plan.tags.insert("stale");
    }
    hook.removes = line["removes"];
    if (hook.removes == hook.name) plan.tags.insert("removes-itself");
    hooks_.push_back(std::move(hook));
    return true;
  }

  /// Puts the hook on the present version of its tensor.
  void attach(Hook& hook, Tags& tags) {
    if (tensors_[hook.tensor].outdated) tags.insert("outdated");
    if (tensors_[hook.tensor].watched) tags.insert("rewatched");
    Tensor& tensor = read(hook.tensor, tags);
    tensor.watched = true;
    hook.nodes = {tensor.node};
    hook.renewals = tensor.renewals;
  }

  bool unwatch(const std::string& name, Plan& plan) {
    Hook* hook = find(name);
    if (hook) remove(*hook, plan.tags);
    return hook != nullptr;
  }

  void remove(Hook& hook, Tags& tags) const {
    if (!hook.module && hook.renewals != tensors_[hook.tensor].renewals) tags.insert("moved");
    hook.alive = false;
  }

  using Seen = std::map<std::string, std::multiset<std::string>>;

  Observations backward(NodeId root, Tags& tags) {
    std::map<NodeId, double> gradients{{root, 1}};
    Seen seen;
    std::set<std::size_t> unpacked;
    Observations leaves;
    for (NodeId id = root + 1; id-- > 0;) {
      if (!gradients.contains(id)) continue;
      const double gradient = gradients[id] = run_hooks(id, gradients[id], gradients, seen, tags);
      for (const auto& [input, derivative] : nodes_[id].inputs)
        gradients[input] += gradient * derivative;
      if (nodes_[id].scope > 0) unpacked.insert(nodes_[id].scope);
      if (!nodes_[id].leaf.empty())
        leaves.push_back({"gradient", nodes_[id].leaf, written_number(gradient)});
    }
    Observations observations;
    for (const auto& [name, gradients_seen] : seen)
      observations.push_back({"gradient", "that hook " + name + " saw", joined(gradients_seen)});
    for (const std::size_t scope : unpacked)
      observations.push_back({"unpacking", "by scope " + std::to_string(scope), "done"});
    observations.insert(observations.end(), leaves.begin(), leaves.end());
    return observations;
  }

  /// Runs the hooks that a node has when its turn comes, oldest first. A module's hooks belong to
  /// the call, and so run even if they have been removed since the call.
  double run_hooks(NodeId id, double gradient, const std::map<NodeId, double>& gradients,
                   Seen& seen, Tags& tags) {
    std::vector<std::size_t> due;
    for (std::size_t i = 0; i < hooks_.size(); ++i) {
      if ((hooks_[i].alive || hooks_[i].module) && std::ranges::count(hooks_[i].nodes, id) > 0)
        due.push_back(i);
    }
    for (std::size_t turn = 0; turn < due.size(); ++turn) {
      const std::size_t i = due[turn];
      const Hook hook = hooks_[i];
      if (!hook.alive && !hook.module && dialect_.removal_is_live) continue;
      seen[hook.name].insert(
          written_number(gradient) +
          (hook.module ? " for " + written_number(gradients.at(nodes_[id].output)) : ""));
      gradient = hooked_gradient(gradient, hook.number);
      if (hook.once) remove(hooks_[i], tags);
      // A hook may remove only its own tensor's hooks, since no order between tensors is promised.
      Hook* other = find(hook.removes);
      if (other && !other->module && other->tensor == hook.tensor) remove(*other, tags);
      if (hook.alive && !hooks_[i].alive) tags.insert("removes-itself");
      if (std::exchange(hooks_[i].adds, false)) {
        tags.insert("adds");
        hooks_.push_back({"(added by " + hook.name + ")", hook.number + 100, hook.tensor});
        attach(hooks_.back(), tags);
        if (dialect_.adding_is_live && tensors_[hook.tensor].node == id)
          due.push_back(hooks_.size() - 1);
      }
    }
    return gradient;
  }

  StatementDialect dialect_;
  std::vector<Node> nodes_;
  std::vector<Tensor> tensors_;
  std::map<std::string, TensorId> names_;
  std::vector<TensorId> weights_;
  std::vector<Hook> hooks_;
  std::size_t watches_ = 0;
  /// The open pack scopes, innermost last.
  std::vector<Scope> scopes_;
  std::size_t opened_ = 0;
  /// A pack hook has changed its input, so no later line has a defined result.
  bool is_undefined_ = false;
};

}  // namespace

std::unique_ptr<Oracle> make_autograd_oracle(const Program& program, const Rules& rules) {
  return std::make_unique<AutogradOracle>(program.modules, rules);
}

}  // namespace hookproof
