#include "model/oracles/network.h"

#include <algorithm>

namespace hookproof {
namespace {

/// Adds the toggle's name and kinds, and `NAME=VALUE` for each option. An option that does not have
/// its default is also added as `NAME`.
void add_tags(const ToggleInfo& toggle, const Statement& line, const std::string& prefix,
              Tags& tags) {
  tags.insert(prefix + toggle.name);
  for (const std::string& kind : toggle.kinds) tags.insert(prefix + kind);
  const auto add_origin = [&](const std::string& key) {
    if (!toggle.origin.contains(key)) return;
    for (const std::string& word : toggle.origin.at(key)) tags.insert(prefix + word);
  };
  add_origin("");
  const std::vector<std::string_view> given = split(line["options"]);
  for (const auto& [name, choices] : toggle.options) {
    const std::string key = name + "=";
    const auto word = std::ranges::find_if(given, [&](auto each) { return each.starts_with(key); });
    const std::string_view choice =
        word == given.end() ? choices.front() : word->substr(key.size());
    tags.insert(std::string(prefix).append(key).append(choice));
    add_origin(key + std::string(choice));
    if (choice != choices.front()) tags.insert(prefix + name);
  }
}

/// What a call leaves on the accelerator or in memory is checked only as the toggles promise.
void leave_unpromised_unchecked(const std::vector<const ToggleInfo*>& on, Plan& plan) {
  const auto any = [&](const auto& holds) { return std::ranges::any_of(on, holds); };
  if (!any(&ToggleInfo::offloads_parameters)) plan.unchecked.emplace_back("resident-parameter");
  if (!any(&ToggleInfo::offloads_buffers)) plan.unchecked.emplace_back("resident-buffer");
  if (any([](const ToggleInfo* toggle) { return toggle->leaves.contains("memory"); }))
    plan.unchecked.emplace_back("more-memory");
}

bool is_move(const Statement& line) {
  return line["target"] == "device" || line["target"] == "host";
}

}  // namespace

NetworkOracle::NetworkOracle(const NetworkInfo& network, const std::vector<Module>& tree,
                             std::size_t ranks)
    : network_(network), ranks_(ranks) {
  if (network.is_edited) side_.twin.keep_the_model();
  if (ranks > 1) side_.states.insert("ranks");
  if (!network.name.empty()) side_.states.insert("on:" + network.name);
  side_.states.insert(network.traits.begin(), network.traits.end());
  for (const Module& module : tree) {
    if (module.shares) side_.states.insert(module.tie ? "tied" : "shared");
    if (module.tie && std::ranges::count(tree, module) > 1) side_.states.insert("tied-twice");
  }
}

Plan NetworkOracle::plan(const Operation& operation) {
  const Statement& line = *operation.as<Statement>();
  Plan plan{.operation = operation,
            .unchecked = {side_.unspecified.begin(), side_.unspecified.end()},
            .twin_must_be_first = std::ranges::any_of(toggles_on(), &ToggleInfo::is_process_wide),
            .tags = side_.states};
  if (side_.unspecified.contains("weight"))
    plan.unchecked.insert(plan.unchecked.end(), {"saved", "keys", "copied", "read"});
  for (const Toggle& toggle : side_.on) {
    add_tags(*toggle.info, toggle.line, "with:", plan.tags);
    if (!toggle.has_run) add_tags(*toggle.info, toggle.line, "untried:", plan.tags);
  }
  if (side_.loop.is_pending()) plan.tags.insert("pending");
  if (!side_.probes.empty()) plan.tags.insert("probed");
  for (const std::string& word : side_.probes.places()) plan.tags.insert("probed:" + word);
  if_refused_.reset();
  has_gap_ = false;
  if (is_lost_) return {};
  count_line();
  std::optional<Side> uninterrupted;
  if (interrupts_training(line)) {
    if (side_.loop.is_unsynchronised()) return {};  // FSDP has no way to drop such gradients.
    uninterrupted = side_;
    forget_training(line, plan);
  }
  if (!take(line, plan)) {
    if (uninterrupted) side_ = std::move(*uninterrupted);
    return {.has_gap = has_gap_};
  }
  const auto begin_with_configuration = [&](std::vector<Operation>& lines) {
    if (configuration_ && !lines.empty()) lines.insert(lines.begin(), *configuration_);
  };
  begin_with_configuration(plan.twin);
  for (Rival& rival : plan.rivals) {
    begin_with_configuration(rival.without);
    begin_with_configuration(rival.reordered);
  }
  // If the plain model hangs or crashes with these switches, it then does so in this step.
  if (line.is(NetworkLine::configure)) plan.twin = {operation};
  plan.tolerance = tolerance();
  plan.has_gap = has_gap_;
  latest_ = line.kind();
  add_tags(line, "", plan.tags);
  return plan;
}

bool NetworkOracle::take(const Statement& line, Plan& plan) {
  if (line.has("toggle") || line.is(NetworkLine::clone) || line.is(NetworkLine::save) ||
      line.is(NetworkLine::load) || is_move(line))
    allow_refusal(plan);
  // A model that is built under InferenceMode can never be trained, or be changed outside it.
  const bool is_for_inference = side_.states.contains("inference=always");
  // torch documents that parameters must not be changed under DDP or FSDP.
  const auto is_distributed = [&] {
    return std::ranges::any_of(toggles_on(), &ToggleInfo::synchronises);
  };
  switch (line.kind()) {
    case NetworkLine::configure: return configure(line, plan);
    case NetworkLine::enable: return enable(line, plan);
    case NetworkLine::disable: return disable(*network_.toggle(line["toggle"]), plan);
    case NetworkLine::cycle: return cycle(line, plan);
    case NetworkLine::probe:
      return side_.probes.add(line, *network_.registry(line["via"]), toggles_on());
    case NetworkLine::unprobe: return side_.probes.remove(line["hook"], toggles_on(), plan.tags);
    case NetworkLine::clone: return clone(line);
    case NetworkLine::swap:
      if (spare_) std::swap(side_, *spare_);
      return spare_.has_value();
    case NetworkLine::load: return load(line);
    case NetworkLine::overlap: return overlap(line, plan);
    case NetworkLine::raise:
    case NetworkLine::run: return call(line, plan);
    case NetworkLine::repeat:
      return line.has("steps") ? repeat_steps(line, plan) : call(line, plan);
    case NetworkLine::train: return !is_for_inference && call(line, plan);
    case NetworkLine::inspect: return inspect(plan);
    case NetworkLine::save: return save(line, plan);
    case NetworkLine::insist: return true;
    case NetworkLine::forward:
    case NetworkLine::backward:
    case NetworkLine::clip:
    case NetworkLine::step:
    case NetworkLine::clear:
    case NetworkLine::resume: return train(line, plan);
    case NetworkLine::fit: return !is_for_inference && fit(line, plan);
    case NetworkLine::write: return allows_gradients() && !is_distributed() && edit(line, plan);
    case NetworkLine::to: return !is_distributed() && edit(line, plan);
    case NetworkLine::inference:
      return !is_for_inference && !(line["inference"] == "always" && latest_) && edit(line, plan);
    case NetworkLine::overlap_copies: return network_.allows_threads && edit(line, plan);
    case NetworkLine::copy:
    case NetworkLine::read:
    case NetworkLine::mode: return edit(line, plan);
    case NetworkLine::both:
    case NetworkLine::imitate:
    case NetworkLine::place:
    case NetworkLine::renew:
    case NetworkLine::forget: break;
  }
  throw std::logic_error("only a twin has the line `" + std::string(line.syntax().keyword) + "`");
}

void NetworkOracle::allow_refusal(Plan& plan) {
  plan.may_refuse = latest_ != NetworkLine::insist;
  if_refused_ = {side_, spare_};
}

std::vector<const ToggleInfo*> NetworkOracle::toggles_on() const {
  std::vector<const ToggleInfo*> infos(side_.on.size());
  std::ranges::transform(side_.on, infos.begin(), &Toggle::info);
  return infos;
}

bool NetworkOracle::is_on_device() const {
  return side_.is_placed || std::ranges::any_of(toggles_on(), &ToggleInfo::moves);
}

/// A switch of a part, such as `text_config.use_cache`, has the tags of its last name too.
bool NetworkOracle::configure(const Statement& line, Plan& plan) {
  if (latest_ || !line.has("options")) return false;
  allow_refusal(plan);
  configuration_ = {0, line};
  for (const std::string_view word : split(line["options"])) {
    const std::string_view name = word.substr(0, word.find('='));
    for (const std::size_t first : {std::size_t{0}, name.rfind('.') + 1}) {
      side_.states.insert("set:" + std::string(word.substr(first)));
      side_.states.insert("set:" + std::string(name.substr(first)));
    }
  }
  return true;
}

bool NetworkOracle::enable(const Statement& line, Plan& plan) {
  const ToggleInfo& toggle = *network_.toggle(line["toggle"]);
  const auto on = toggles_on();
  const auto is_in_the_way = [&](const ToggleInfo* other) {
    return other == &toggle || network_.are_exclusive(toggle, *other);
  };
  const auto is_on = [&](const std::string& name) {
    return std::ranges::count(on, name, &ToggleInfo::name) > 0;
  };
  if (std::ranges::any_of(on, is_in_the_way) || !side_.probes.allow(toggle) ||
      !std::ranges::all_of(toggle.needs, is_on) || (toggle.is_process_wide && spare_)) {
    return false;
  }
  add_tags(toggle, line, "", plan.tags);
  const bool has_new_weights =
      side_.states.contains("after:step") || side_.states.contains("after:load") ||
      side_.states.contains("after:write") || side_.states.contains("after:fit");
  side_.on.push_back({.info = &toggle, .line = line, .saw_fresh_weights = !has_new_weights});
  side_.probes.note_edit(toggle);
  if (side_.ever_on.insert(toggle.name).second) {
    side_.tolerance.rtol += toggle.tolerance.rtol;
    side_.tolerance.atol += toggle.tolerance.atol;
  }
  return true;
}

bool NetworkOracle::disable(const ToggleInfo& toggle, Plan& plan) {
  const auto own = std::ranges::find(side_.on, &toggle, &Toggle::info);
  // A wrapper's `disable` is handed the model, so it must be the outermost wrapper. DDP and FSDP
  // keep the weights that they have found.
  const auto is_in_the_way = [&](const Toggle& newer) {
    return newer.info->needs.contains(toggle.name) || (newer.info->wraps && toggle.wraps) ||
           (newer.info->synchronises && toggle.adds_weights);
  };
  if (!toggle.can_disable || own == side_.on.end() ||
      std::any_of(own + 1, side_.on.end(), is_in_the_way))
    return false;
  if (toggle.is_never_disabled && side_.ever_on.size() == network_.with_needs(toggle).size())
    plan.may_refuse = false;
  for (auto each = own; each != side_.on.end(); ++each)
    add_tags(*each->info, each->line, each == own ? "" : "under:", plan.tags);
  add_tags(toggle, own->line, "after:", side_.states);
  // After edits or training, putting a toggle's own tensors back counts as a change of the weights.
  const bool changes_weights = side_.twin.keeps_the_model() && is_in_twin(toggle);
  if (changes_weights) side_.twin.reach(setup(side_.training_use));
  side_.on.erase(own);
  side_.is_placed = side_.is_placed || toggle.stays_on_device;
  if (changes_weights) side_.twin.reach(setup(side_.training_use));
  // If it is enabled again, it begins with new buffers, and so must the twin's.
  if (toggle.has_state) side_.twin.drop_setup();
  side_.probes.note_edit(toggle);
  for (const std::string& left : toggle.leaves) {
    // Weights that a toggle has changed on purpose give other results.
    const bool shows = toggle.changes_output && (left == "weights" || left == "types");
    side_.unspecified.merge(Words(kinds_left.at(left)));
    if (shows) side_.unspecified.merge(Words(kinds_left.at("outputs")));
    const bool is_in_weights = left == "weights" || left == "types" || left == "requires_grad";
    side_.has_leftovers |= is_in_weights && !changes_weights;
  }
  return true;
}

bool NetworkOracle::cycle(const Statement& line, Plan& plan) {
  const ToggleInfo& toggle = *network_.toggle(line["toggle"]);
  if (toggle.leaves.contains("hooks")) plan.unchecked.emplace_back("more-hooks");
  if (toggle.leaves.contains("memory")) plan.unchecked.emplace_back("more-memory");
  // The twin cannot know how often a cycle will change the weights.
  if (!toggle.can_disable || (side_.twin.keeps_the_model() && is_in_twin(toggle))) return false;
  return enable(line, plan) && disable(toggle, plan);
}

void NetworkOracle::begin_call(Statement& line, Plan& plan) {
  const CallInfo& call = *network_.call(line["call"]);
  leave_unpromised_unchecked(toggles_on(), plan);
  if (call.installs_hooks) {
    side_.hooking_calls.insert(call.name);
    side_.states.insert("after:hooking-call");
  }
  side_.states.insert(line.is(NetworkLine::raise) ? "after:raise" : "used");
  const auto& inputs = line.syntax().slots.back().choices;
  line.set("inputs", inputs[call.draws ? draws_++ % inputs.size() : 0]);
  plan.operation = {0, line};
}

bool NetworkOracle::call(Statement line, Plan& plan) {
  const CallInfo& call = *network_.call(line["call"]);
  const auto on = toggles_on();
  const bool trains = line.is(NetworkLine::train);
  const bool repeats = line.is(NetworkLine::repeat);
  const bool raises = line.is(NetworkLine::raise);
  if (trains && !(call.has_gradient && allows_gradients())) return false;
  // A `train` would clear the gradients of a step that has begun, unless the network is edited.
  if (trains && (network_.is_edited ? side_.loop.is_pending() : !side_.loop.is_between_steps()))
    return false;
  // After an exception, other ranks may wait in a collective, and FSDP needs a reset of its own.
  const auto hides_it = [](const ToggleInfo* its) { return its->compiles || its->synchronises; };
  if (raises && std::ranges::any_of(on, hides_it)) return false;
  // The twin cannot know how often a `repeat` will run, and edits and steps need it.
  if (repeats && updates(line) && side_.twin.keeps_the_model()) return false;
  if (trains && network_.is_edited) side_.loop.note_gradients(ranks_ > 1);
  begin_call(line, plan);
  Statement once = repeats ? network_line("run", {call.name}) : line;
  once.set("inputs", line["inputs"]);
  const std::string use = (trains ? "train " : "run ") + call.name;
  std::vector<Operation> lines = twin(once, use);
  if (line.is(NetworkLine::run) && side_.twin.empty()) plan.rivals = rivals(line);
  if (updates(line)) follow_updates(line, use, !repeats && !lines.empty());
  if (raises && call.installs_hooks) side_.unspecified.insert("hooks");
  if (raises) return true;
  for (Toggle& toggle : side_.on) toggle.has_run = true;
  if (repeats && updates(line)) return true;
  if (!repeats) plan.expected.observations = side_.probes.expected();
  plan.twin = std::move(lines);
  return true;
}

bool NetworkOracle::inspect(Plan& plan) const {
  if (!side_.on.empty() || !side_.probes.empty() || side_.loop.is_pending()) return false;
  plan.twin = side_.twin.lines_for(setup());
  for (const std::string& name : side_.hooking_calls) {
    if (const Statement run = network_line("run", {name}); !updates(run))
      plan.twin.emplace_back(0, run);
  }
  plan.twin.emplace_back(0, network_line("inspect"));
  return true;
}

/// Calls that change the model have no one right result when they overlap. Few libraries that move
/// or compile a model promise that their hooks can run twice at once.
bool NetworkOracle::overlap(const Statement& line, Plan& plan) {
  const auto is_in_the_way = [](const ToggleInfo* toggle) {
    return (toggle->moves && !toggle->allows_threads) || toggle->compiles ||
           toggle->is_process_wide || toggle->synchronises;
  };
  const std::array calls{network_.call(line["call"]), network_.call(line["other"])};
  if (!network_.allows_threads || std::ranges::any_of(toggles_on(), is_in_the_way) ||
      updates(line) || calls.back()->updates_when_run) {
    return false;
  }
  leave_unpromised_unchecked({}, plan);
  for (const CallInfo* call : calls) {
    if (call->installs_hooks) side_.hooking_calls.insert(call->name);
  }
  side_.states.insert({"used", "after:overlap"});
  plan.twin = twin(network_line("both", {line["call"], line["other"]}), "run " + line["call"]);
  return true;
}

bool NetworkOracle::save(const Statement& line, Plan& plan) {
  if ((line.has("pretrained") && (!network_.can_save_pretrained || ranks_ > 1)) ||
      !std::ranges::all_of(toggles_on(), &ToggleInfo::saves)) {
    return false;
  }
  if (side_.unspecified.contains("type")) plan.unchecked.emplace_back("saved");
  plan.twin = twin(line);
  return true;
}

bool NetworkOracle::load(const Statement& line) {
  const auto is_in_the_way = [](const ToggleInfo* toggle) {
    return !toggle->loads || toggle->is_process_wide || toggle->has_state;
  };
  if (std::ranges::any_of(toggles_on(), is_in_the_way)) return false;
  side_.states.insert("after:load");
  remember(line);
  return true;
}

bool NetworkOracle::clone(const Statement& line) {
  if (std::ranges::any_of(toggles_on(), &ToggleInfo::is_process_wide)) return false;
  side_.states.insert("after:clone");
  if (line.has("restart")) side_.states.insert("after:restart");
  spare_ = side_;
  return true;
}

bool NetworkOracle::fit(const Statement& line, Plan& plan) {
  // These optimizers scale each gradient to one size, so they would magnify any rounding.
  const Tolerance now = tolerance();
  if (!network_.call(line["call"])->has_gradient || now.rtol + now.atol > 0) return false;
  return allows_gradients() && edit(line, plan);
}

bool NetworkOracle::edit(const Statement& line, Plan& plan) {
  side_.states.insert("after:" + std::string(line.syntax().keyword));
  if (line["mode"] == "train") side_.states.insert("training");
  if (line["mode"] == "eval") side_.states.erase("training");
  if (line["inference"] == "always") side_.states.insert("inference=always");
  if (line.syntax().is_read_only) {
    plan.twin = twin(network_line(line.syntax().keyword));
  } else if (is_move(line)) {
    // A toggle may go on keeping the model on the accelerator, and then the twin stays there too.
    side_.twin.reach(setup());
    side_.is_placed = line["target"] == "device";
    Statement place = network_line("place");
    place.set("back", is_on_device() ? "" : "back");
    place.set("bare", "bare");
    side_.twin.add({0, place}, setup());
  } else {
    remember(line);
  }
  return true;
}

void NetworkOracle::review(Step& expected, Step& actual) {
  if (actual.outcome == Outcome::refused && if_refused_) {
    side_ = std::move(if_refused_->current);
    spare_ = std::move(if_refused_->spare);
    using enum NetworkLine;
    is_lost_ |=
        std::ranges::count(std::array{configure, cycle, forward, backward, clip, step, resume},
                           latest_) > 0;
    // A refusal of a copy, a file or a move is no library's refusal of a change.
    side_.was_refused |= latest_ == enable || latest_ == disable;
  }
  // A block that was not entered shows nothing, and some chains are not checked.
  const auto drop_unmatched = [](Observations& these, const Observations& others) {
    std::erase_if(these, [&](const Observation& observation) {
      return observation.kind == probes_kind && !counterpart(observation, others);
    });
  };
  drop_unmatched(expected.observations, actual.observations);
  drop_unmatched(actual.observations, expected.observations);
}

std::unique_ptr<Oracle> make_network_oracle(const Program& program, const Rules& rules) {
  const NetworkInfo* network = rules.network_of(program);
  if (!network) throw std::logic_error("only a network has an oracle for its lines");
  return std::make_unique<NetworkOracle>(*network, program.modules, rules.ranks_of(program));
}

}  // namespace hookproof
