// Random programs for a network: a few toggles and probes come and go between calls, and at the end
// they all go, in any order.
#include <algorithm>

#include "model/program/names.h"
#include "properties/engine/generate/parts.h"

namespace hookproof {
namespace {

/// The share of an edited network's programs that run under InferenceMode from the start.
constexpr unsigned percent_in_inference = 8;
constexpr unsigned percent_configured = 75;

class NetworkGenerator {
 public:
  NetworkGenerator(Random& random, const NetworkInfo& network)
      : random_(random), network_(network), blocks_{random.pick(network.blocks)} {
    for (std::size_t left = network.toggles.empty() ? 0 : random.pick({1, 2, 2, 3, 3, 3, 4, 6});
         left > 0; --left) {
      const ToggleInfo* toggle = toggles_.emplace_back(&random.pick(network.toggles));
      // Probes meet a toggle most often on the modules that the toggle changes.
      if (!toggle->blocks.empty() && random.percent(60))
        blocks_.push_back(random.pick(toggle->blocks));
    }
    const auto if_possible = [&](bool is_possible, std::initializer_list<std::size_t> weights) {
      return is_possible ? random.pick(weights) : 0;
    };
    using Self = NetworkGenerator;
    const auto add_step = [&](void (Self::*step)(), std::size_t weight) {
      steps_.push_back(step);
      weights_.push_back(weight);
    };
    add_step(&Self::flip_any, if_possible(!toggles_.empty(), {8}));
    add_step(&Self::observe, 4);
    add_step(&Self::edit_probes, if_possible(!network.registries.empty(), {0, 0, 4, 8}));
    add_step(&Self::raise, random.pick({0, 0, 0, 2}));
    add_step(&Self::clone_or_swap, if_possible(network.has("clone"), {0, 0, 0, 2}));
    add_step(&Self::look_for_leak, random.pick({0, 0, 1, 2}));
    add_step(&Self::save_or_load, if_possible(network.has("save"), {0, 0, 0, 2}));
    add_step(&Self::overlap, if_possible(network.allows_threads, {0, 2, 6}));
    add_step(&Self::edit, if_possible(network.is_edited, {0, 4, 8, 8}));
    const bool has_gradient = std::ranges::any_of(network.calls, &CallInfo::has_gradient);
    const bool is_trained =
        network.is_trained || std::ranges::any_of(toggles_, &ToggleInfo::is_for_training);
    add_step(&Self::take_a_step, if_possible(has_gradient, {0, 0, is_trained ? 8U : 0U, 4}));
    for (const Syntax& line : syntaxes()) {
      const bool changes_or_saves =
          line.keyword == "save" || line.keyword == "load" || line.keyword == "step";
      if (!network.is_edited || !network.has(line) || !(line.is_edit || changes_or_saves)) continue;
      edits_.push_back(line.keyword);
      edit_weights_.push_back(random.pick({0, 1, 3}));
    }
    if (network.is_edited) ++edit_weights_[random.below(edit_weights_.size())];
    program_.network = network.name;
    if (!network.switches.empty() && random.percent(percent_configured)) configure();
    if (std::ranges::count(edits_, "inference") > 0 && random.percent(percent_in_inference))
      emit("inference", {"always"});
  }

  Program finish() && {
    for (std::size_t left = random_.scale(2, 14); left > 0; --left)
      (this->*steps_[random_.weighted(weights_)])();
    observe();
    end_side();
    if (is_cloned_) {
      swap();
      observe();
      end_side();
    }
    return std::move(program_);
  }

 private:
  /// What is probably on. A line whose guess is wrong has no effect.
  struct Side {
    std::vector<const ToggleInfo*> on;
    std::vector<std::string> probes;
  };

  Statement& emit(std::string_view keyword, std::initializer_list<std::string> operands = {}) {
    return *program_.operations.emplace_back(0, network_line(keyword, operands)).as<Statement>();
  }

  const std::string& any_call() { return random_.pick(network_.calls).name; }

  void configure() {
    Statement& line = emit("configure");
    for (std::size_t left = random_.scale(1, 6); left > 0; --left)
      line.set("options", with_any_switch(random_, network_, line["options"]));
  }

  void flip_any() { flip(*random_.pick(toggles_)); }

  void raise() { emit("raise", {any_call()}).set("in", random_.pick(blocks_)); }

  void look_for_leak() {
    if (toggles_.empty() || random_.percent(40)) {
      emit("repeat", {any_call()});
    } else {
      emit_with_options("cycle", *random_.pick(toggles_));
    }
  }

  void emit_with_options(std::string_view keyword, const ToggleInfo& toggle) {
    const std::string options = any_options(random_, toggle);
    emit(keyword, {toggle.name}).set("options", options);
  }

  void save_or_load() {
    if (random_.percent(35)) return void(emit("load"));
    const bool is_pretrained = network_.can_save_pretrained && random_.percent(50);
    emit("save").set("pretrained", is_pretrained ? "pretrained" : "");
  }

  void edit() {
    std::string_view keyword = edits_[random_.weighted(edit_weights_)];
    if (keyword == "overlap-copies" && !network_.allows_threads) keyword = "copy";
    if (keyword == "step" && random_.percent(80)) emit("train", {any_call()});
    // A toggle may come or go between the backward pass and the step.
    if (keyword == "step" && !toggles_.empty() && random_.percent(20)) flip_any();
    Statement& line = emit(keyword);
    for (const Slot& slot : line.syntax().slots) {
      if (!slot.choices.empty()) line.set(slot.name, random_.pick(slot.choices));
      if (slot.is_flag() && slot.name != "plain" && random_.percent(35))
        line.set(slot.name, slot.name);
      if (slot.name == "call") line.set("call", any_call());
    }
  }

  /// Writes one step of a training loop, with a switch or an evaluation at any point.
  void take_a_step() {
    const auto add = [&](std::string_view keyword, const char* flag = nullptr,
                         unsigned percent = 25) {
      Statement& line = emit(keyword);
      if (line.is(NetworkLine::forward)) line.set("call", trained_call());
      if (flag && random_.percent(percent)) line.set(flag, flag);
      const bool keeps = line.has("keep");
      if (!toggles_.empty() && random_.percent(8)) flip_any();
      if (random_.percent(8)) emit("run", {any_call()});
      return keeps;
    };
    for (std::size_t batches = random_.pick({1, 1, 2, 3}); batches > 0; --batches) {
      add("forward", "nosync", batches > 1 ? 50 : 0);
      if (random_.percent(15)) add("forward");
      add("backward");
    }
    if (random_.percent(20)) add("clip");
    if (add("step", "keep") && random_.percent(80)) add("clear", "zeros", 50);
    if (random_.percent(20)) add("resume");
  }

  const std::string& trained_call() {
    for (;;) {
      if (const CallInfo& call = random_.pick(network_.calls); call.has_gradient) return call.name;
    }
  }

  void overlap() {
    Statement& line = emit("overlap", {any_call(), any_call()});
    for (const Slot& slot : line.syntax().slots) {
      if (!slot.choices.empty()) line.set(slot.name, random_.pick(slot.choices));
    }
  }

  void flip(const ToggleInfo& toggle) {
    if (toggle.can_disable && std::erase(side_.on, &toggle) > 0)
      return void(emit("disable", {toggle.name}));
    for (const ToggleInfo* needed : network_.with_needs(toggle)) {
      if (std::ranges::count(side_.on, needed) > 0) continue;
      emit_with_options("enable", *needed);
      side_.on.push_back(needed);
    }
  }

  void observe() {
    const CallInfo& call = random_.pick(network_.calls);
    const bool trains = call.has_gradient && std::ranges::all_of(side_.on, &ToggleInfo::trains);
    emit(trains && random_.percent(30) ? "train" : "run", {call.name});
  }

  void edit_probes() {
    const std::string name = plain_hook_name(random_.below(4));
    if (std::erase(side_.probes, name) > 0) return void(emit("unprobe", {name}));
    side_.probes.push_back(name);
    Statement& line = emit("probe", {name, random_.pick(blocks_)});
    const RegistryInfo& registry = random_.pick(network_.registries);
    if (&registry != network_.registries.data()) line.set("via", registry.name);
    if (registry.traits.features.has(Feature::prepend) && random_.percent(25))
      line.set("prepend", "prepend");
  }

  void clone_or_swap() {
    if (is_cloned_ && random_.percent(70)) return swap();
    Statement& line = emit("clone");
    if (random_.percent(35)) {
      line.set("saved", "saved");
      if (network_.restarts && random_.percent(50)) line.set("restart", "restart");
    }
    spare_ = side_;
    is_cloned_ = true;
  }

  void swap() {
    emit("swap");
    std::swap(side_, spare_);
  }

  void end_side() {
    std::vector<const ToggleInfo*> left = side_.on;
    std::erase_if(left, [](const ToggleInfo* toggle) { return !toggle->can_disable; });
    while (!left.empty()) {
      const ToggleInfo* toggle = random_.pick(left);
      const auto is_in_the_way = [&](const ToggleInfo* other) {
        return other->needs.contains(toggle->name) || (other->wraps && toggle->wraps);
      };
      if (std::any_of(std::ranges::find(left, toggle) + 1, left.end(), is_in_the_way)) continue;
      std::erase(left, toggle);
      flip(*toggle);
      if (left.empty() || random_.percent(40)) observe();
    }
    for (const std::string& name : side_.probes) emit("unprobe", {name});
    if (!side_.probes.empty()) observe();
    emit("inspect");
  }

  Random& random_;
  const NetworkInfo& network_;
  /// The toggles and the modules that this program uses, and how often it takes each kind of step.
  std::vector<const ToggleInfo*> toggles_;
  std::vector<std::string> blocks_;
  std::vector<void (NetworkGenerator::*)()> steps_;
  std::vector<std::size_t> weights_;
  std::vector<std::string_view> edits_;
  std::vector<std::size_t> edit_weights_;
  Side side_;
  Side spare_;
  bool is_cloned_ = false;
  Program program_;
};

}  // namespace

std::string any_options(Random& random, const ToggleInfo& toggle) {
  std::string options;
  for (const auto& [name, choices] : toggle.options) {
    if (const std::size_t choice = random.below(choices.size()); choice > 0)
      options = with_option(options, name, choices[choice]);
  }
  return options;
}

std::string with_any_switch(Random& random, const NetworkInfo& network, std::string_view options) {
  const auto& [name, choices] = random.pick(network.switches);
  return with_option(options, name, choices[random.between(1, choices.size() - 1)]);
}

Program generate_network(Random& random, const std::vector<const NetworkInfo*>& networks,
                         const Rules& rules) {
  std::vector<std::size_t> weights(networks.size());
  std::ranges::transform(networks, weights.begin(), [](auto* n) { return n->toggles.size() + 1; });
  Program program = NetworkGenerator(random, *networks[random.weighted(weights)]).finish();
  restrict_to(rules, program);
  return program;
}

}  // namespace hookproof
