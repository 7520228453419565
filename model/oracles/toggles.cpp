#include "model/oracles/toggles.h"

#include <algorithm>

namespace hookproof {
namespace {

/// What a subject gives as the expected side of a tensor that differs.
constexpr std::string_view the_twins = "the twin's";

/// A refusal of one of these lines is no library's refusal of a change.
constexpr auto copying_keywords = std::to_array<std::string_view>({"clone", "save", "load", "to"});

Operation line_of(std::string_view keyword, std::initializer_list<std::string> operands = {}) {
  return {0, network_line(keyword, operands)};
}

/// Adds the words of the line that enabled the toggle, and the toggle's kinds.
void add_tags(const ToggleInfo& toggle, const Statement& line, const std::string& prefix,
              Tags& tags) {
  add_tags(line, prefix, tags);
  for (const std::string& kind : toggle.kinds) tags.insert(prefix + kind);
}

/// Whether the model gives other results than a fresh build once the toggle has been disabled.
bool leaves_other_results(const ToggleInfo& toggle) {
  const Words& left = toggle.leaves;
  return left.contains("output") || left.contains("mode") ||
         (toggle.changes_output && (left.contains("weight") || left.contains("type")));
}

/// What a call leaves on the accelerator or in memory is checked only as the toggles promise.
void leave_unpromised_unchecked(const std::vector<const ToggleInfo*>& on, Plan& plan) {
  const auto any = [&](const auto& holds) { return std::ranges::any_of(on, holds); };
  if (!any(&ToggleInfo::offloads_parameters)) plan.unchecked.emplace_back("resident-parameter");
  if (!any(&ToggleInfo::offloads_buffers)) plan.unchecked.emplace_back("resident-buffer");
  if (any([](const ToggleInfo* toggle) { return toggle->leaves.contains("more-memory"); }))
    plan.unchecked.emplace_back("more-memory");
}

}  // namespace

Plan ToggleOracle::plan(const Operation& operation) {
  Plan plan{operation};
  plan.tags = side_.states;
  for (const Toggle& toggle : side_.on) {
    add_tags(*toggle.info, toggle.line, "with:", plan.tags);
    if (!toggle.has_run) add_tags(*toggle.info, toggle.line, "untried:", plan.tags);
  }
  if (network_.is_shipped()) plan.tags.insert("on:" + network_.name);
  if (!side_.probes.empty()) plan.tags.insert("probed");
  for (const std::string& word : side_.probes.places()) plan.tags.insert("probed:" + word);
  if_refused_.reset();
  latest_keyword_ = operation.keyword();
  if (is_lost_ || !take(plan)) return {};
  add_tags(*plan.operation->as<Statement>(), "", plan.tags);  // NOLINT: take() keeps the line.
  return plan;
}

bool ToggleOracle::take(Plan& plan) {
  count_line();
  const Statement line = *plan.operation->as<Statement>();  // NOLINT: plan() has set it.
  if (line.has("toggle") || line.is(NetworkLine::clone) || line.is(NetworkLine::save) ||
      line.is(NetworkLine::load))
    allow_refusal(plan);
  plan.tolerance = side_.tolerance;
  plan.unchecked.assign(side_.unspecified.begin(), side_.unspecified.end());
  plan.twin_must_be_first = std::ranges::any_of(toggles_on(), &ToggleInfo::is_process_wide);

  const ToggleInfo* toggle = network_.toggle(line["toggle"]);
  if (toggle) plan.tags.insert(toggle->kinds.begin(), toggle->kinds.end());
  switch (line.kind()) {
    case NetworkLine::enable: return enable(line);
    case NetworkLine::disable: return disable(*toggle, plan);
    case NetworkLine::cycle:
      if (toggle->leaves.contains("hooks")) plan.unchecked.emplace_back("more-hooks");
      if (toggle->leaves.contains("more-memory")) plan.unchecked.emplace_back("more-memory");
      return toggle->can_disable && enable(line) && disable(*toggle, plan);
    case NetworkLine::probe:
      return side_.probes.add(line, *network_.registry(line["via"]), toggles_on());
    case NetworkLine::unprobe: return side_.probes.remove(line["hook"], toggles_on());
    case NetworkLine::clone: return clone(line);
    case NetworkLine::swap:
      if (spare_) std::swap(side_, *spare_);
      return spare_.has_value();
    case NetworkLine::load: return load();
    case NetworkLine::overlap: return overlap(line, plan);
    case NetworkLine::raise:
    case NetworkLine::run:
    case NetworkLine::train:
    case NetworkLine::repeat: return call(line, plan);
    case NetworkLine::inspect: return inspect(plan);
    case NetworkLine::save: return save(line, plan);
    // edits.cpp plans the edits, and no program has a twin's lines.
    case NetworkLine::copy:
    case NetworkLine::step:
    case NetworkLine::write:
    case NetworkLine::to:
    case NetworkLine::mode:
    case NetworkLine::read:
    case NetworkLine::fit:
    case NetworkLine::inference:
    case NetworkLine::overlap_copies:
    case NetworkLine::both:
    case NetworkLine::imitate:
    case NetworkLine::place:
    case NetworkLine::renew: break;
  }
  throw std::logic_error("this network has no line `" + std::string(line.syntax().keyword) + "`");
}

void ToggleOracle::allow_refusal(Plan& plan) {
  plan.may_refuse = true;
  if_refused_ = {side_, spare_};
}

std::vector<const ToggleInfo*> ToggleOracle::toggles_on() const {
  std::vector<const ToggleInfo*> infos(side_.on.size());
  std::ranges::transform(side_.on, infos.begin(), &Toggle::info);
  return infos;
}

bool ToggleOracle::is_on(std::string_view name) const {
  return std::ranges::any_of(side_.on, [&](const Toggle& on) { return on.info->name == name; });
}

const ToggleOracle::Toggle* ToggleOracle::mover() const {
  const auto found =
      std::ranges::find_if(side_.on, [](const Toggle& on) { return on.info->moves; });
  return found == side_.on.end() ? nullptr : &*found;
}

bool ToggleOracle::enable(const Statement& line) {
  const ToggleInfo& toggle = *network_.toggle(line["toggle"]);
  const auto is_in_the_way = [&](const ToggleInfo* other) {
    return other == &toggle || network_.are_exclusive(toggle, *other);
  };
  if (std::ranges::any_of(toggles_on(), is_in_the_way) || !side_.probes.allow(toggle) ||
      !std::ranges::all_of(toggle.needs, [&](const std::string& name) { return is_on(name); }) ||
      (toggle.is_process_wide && spare_)) {
    return false;
  }
  side_.on.push_back({&toggle, line});
  side_.probes.note_edit(toggle);
  if (side_.ever_on.insert(toggle.name).second) {
    side_.tolerance.rtol += toggle.tolerance.rtol;
    side_.tolerance.atol += toggle.tolerance.atol;
  }
  return true;
}

bool ToggleOracle::disable(const ToggleInfo& toggle, Plan& plan) {
  if (!toggle.can_disable) return false;
  bool is_newer = false;
  for (const ToggleInfo* other : toggles_on()) {
    // A wrapper's `disable` is handed the model, so it must be the outermost wrapper.
    if (other->needs.contains(toggle.name) || (is_newer && other->wraps && toggle.wraps))
      return false;
    is_newer = is_newer || other == &toggle;
  }
  if (!switch_off(toggle, plan.tags)) return false;
  side_.probes.note_edit(toggle);
  side_.is_placed = side_.is_placed || toggle.stays_on_device;
  side_.unspecified.insert(toggle.leaves.begin(), toggle.leaves.end());
  if (toggle.leaves.contains("hooks")) side_.unspecified.insert("kept-hook");
  if (leaves_other_results(toggle)) side_.unspecified.insert({"output", "gradient", "weight"});
  if (toggle.leaves.contains("tie")) side_.unspecified.insert("gradient");
  if (toggle.leaves.contains("requires_grad")) side_.unspecified.insert("trainable");
  // If it is enabled again, it begins with new buffers, and so must the twin's.
  if (toggle.has_state && !side_.history.empty()) side_.toggles_of_history = {line_of("renew")};
  return true;
}

bool ToggleOracle::switch_off(const ToggleInfo& info, Tags& tags) {
  const auto first = std::ranges::find(side_.on, &info, &Toggle::info);
  if (first == side_.on.end()) return false;
  for (auto toggle = first; toggle != side_.on.end(); ++toggle) {
    add_tags(*toggle->info, toggle->line, toggle->info == &info ? "" : "under:", tags);
  }
  add_tags(info, first->line, "after:", side_.states);
  std::erase_if(side_.on, [&](const Toggle& toggle) { return toggle.info == &info; });
  return true;
}

bool ToggleOracle::call(const Statement& line, Plan& plan) {
  const CallInfo& call = *network_.call(line["call"]);
  const auto on = toggles_on();
  const auto any = [&](const auto& holds) { return std::ranges::any_of(on, holds); };
  if (line.is(NetworkLine::train) &&
      !(call.has_gradient && std::ranges::all_of(on, &ToggleInfo::trains)))
    return false;
  if (line.is(NetworkLine::raise) && any(&ToggleInfo::compiles)) return false;
  leave_unpromised_unchecked(on, plan);
  if (call.installs_hooks) side_.hooking_calls.insert(call.name);
  side_.states.insert(line.is(NetworkLine::raise) ? "after:raise" : "used");

  const bool updates =
      any(&ToggleInfo::has_state) ||
      (line.is(NetworkLine::train) ? call.updates_when_trained : call.updates_when_run);
  const std::string use = (line.is(NetworkLine::train) ? "train " : "run ") + call.name;
  auto lines = twin(use);
  if (updates && (line.is(NetworkLine::repeat) || !lines)) {
    side_.unspecified.insert({"output", "gradient", "weight"});
  } else if (lines) {
    lines->push_back(*plan.operation);  // NOLINT: plan() has set it.
    if (updates) side_.history = *lines;
    if (updates) side_.toggles_of_history = twins_toggles(use);
  }
  if (line.is(NetworkLine::raise)) {
    if (updates) side_.unspecified.insert("weight");
    if (call.installs_hooks) side_.unspecified.insert("hooks");
    return true;
  }
  for (Toggle& toggle : side_.on) toggle.has_run = true;
  if (line.is(NetworkLine::repeat)) return true;
  plan.expected.observations = side_.probes.expected();
  if (lines) plan.twin = std::move(*lines);
  return true;
}

bool ToggleOracle::inspect(Plan& plan) const {
  if (!side_.on.empty() || !side_.probes.empty()) return false;
  plan.twin = twin().value_or(plan.twin);
  for (const std::string& name : side_.hooking_calls) {
    if (!network_.call(name)->updates_when_run) plan.twin.push_back(line_of("run", {name}));
  }
  plan.twin.push_back(line_of("inspect"));
  return true;
}

/// Calls that change the model have no one right result when they overlap. Few libraries that move
/// or compile a model promise that their hooks can run twice at once.
bool ToggleOracle::overlap(const Statement& line, Plan& plan) {
  const auto is_in_the_way = [](const ToggleInfo* toggle) {
    return (toggle->moves && !toggle->allows_threads) || toggle->compiles || toggle->has_state ||
           toggle->is_process_wide;
  };
  const std::array calls{network_.call(line["call"]), network_.call(line["other"])};
  if (!network_.allows_threads || std::ranges::any_of(toggles_on(), is_in_the_way) ||
      std::ranges::any_of(calls, &CallInfo::updates_when_run)) {
    return false;
  }
  leave_unpromised_unchecked({}, plan);
  for (const CallInfo* call : calls) {
    if (call->installs_hooks) side_.hooking_calls.insert(call->name);
  }
  side_.states.insert({"used", "after:overlap"});
  if (auto lines = twin("run " + line["call"])) {
    plan.twin = std::move(*lines);
    plan.twin.push_back(line_of("both", {line["call"], line["other"]}));
  }
  return true;
}

bool ToggleOracle::save(const Statement& line, Plan& plan) const {
  if (!(line.has("pretrained") ? network_.can_save_pretrained : network_.can_save) ||
      !std::ranges::all_of(toggles_on(), &ToggleInfo::saves)) {
    return false;
  }
  for (const char* kind : {"weight", "type"}) {
    if (side_.unspecified.contains(kind)) plan.unchecked.emplace_back("saved");
  }
  if (auto lines = twin()) {
    plan.twin = std::move(*lines);
    plan.twin.emplace_back(0, line);
  }
  return true;
}

/// A twin loads the weights before all else, so no call may have updated the model by now.
bool ToggleOracle::load() {
  const auto updates = [](const CallInfo& call) {
    return call.updates_when_run || call.updates_when_trained;
  };
  const auto on = toggles_on();
  if (!network_.can_save || std::ranges::any_of(network_.calls, updates) ||
      std::ranges::any_of(network_.toggles, &ToggleInfo::has_state) ||
      !std::ranges::all_of(on, &ToggleInfo::loads) ||
      std::ranges::any_of(on, &ToggleInfo::is_process_wide)) {
    return false;
  }
  side_.states.insert("after:load");
  return side_.is_loaded = true;
}

bool ToggleOracle::clone(const Statement& line) {
  if (!network_.can_clone || !side_.probes.allow_clone() ||
      std::ranges::any_of(toggles_on(), &ToggleInfo::is_process_wide)) {
    return false;
  }
  side_.states.insert("after:clone");
  if (line.has("restart")) side_.states.insert("after:restart");
  spare_ = side_;
  return true;
}

std::vector<Operation> ToggleOracle::twins_toggles(const std::string& use) const {
  Words wanted;
  for (const ToggleInfo* toggle : toggles_on()) {
    if (!toggle->changes_output) continue;
    for (const ToggleInfo* needed : network_.with_needs(*toggle)) wanted.insert(needed->name);
  }
  std::vector<Operation> lines;
  bool is_placed = side_.is_placed;
  if (is_placed) lines.push_back(line_of("place"));
  for (const Toggle& toggle : side_.on) {
    const ToggleInfo& info = *toggle.info;
    const bool imitates = info.has_reference && !info.unlike_reference.contains(use);
    if (wanted.contains(info.name)) {
      lines.push_back(line_of(imitates ? "imitate" : "enable", {info.name}));
      lines.back().as<Statement>()->set("options", toggle.line["options"]);
    }
    const bool moves_itself = wanted.contains(info.name) && !imitates;
    if (info.moves && !std::exchange(is_placed, true) && !moves_itself)
      lines.push_back(line_of("place"));
  }
  return lines;
}

std::optional<std::vector<Operation>> ToggleOracle::twin(const std::string& use) const {
  std::vector<Operation> lines = side_.history;
  if (side_.is_loaded) lines.push_back(line_of("load"));
  const std::vector<Operation> toggles = twins_toggles(use);
  auto [past, next] = std::ranges::mismatch(side_.toggles_of_history, toggles);
  // A twin never disables a toggle. It passes its buffers on to a fresh build.
  if (past != side_.toggles_of_history.end()) {
    const auto loses_state = [](const Toggle& on) { return on.info->has_state && on.has_run; };
    if (std::ranges::any_of(side_.on, loses_state)) return std::nullopt;
    lines.push_back(line_of("renew"));
    next = toggles.begin();
  }
  lines.insert(lines.end(), next, toggles.end());
  return lines;
}

void ToggleOracle::review(Step& expected, Step& actual) {
  if (actual.outcome == Outcome::refused && if_refused_) {
    side_ = std::move(if_refused_->current);
    spare_ = std::move(if_refused_->spare);
    side_.was_refused = side_.was_refused || !std::ranges::count(copying_keywords, latest_keyword_);
    is_lost_ = latest_keyword_ == "cycle";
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

Law ToggleOracle::law_of_result(std::string_view kind) const {
  if (side_.on.empty()) return Law::restore;
  if (kind == "gradient" || kind == "trainable") return Law::grad;
  return mover() || side_.on.size() == 1 ? Law::ready : Law::isolate;
}

void ToggleOracle::explain(Failure& failure) const {
  const auto [due, seen] = failure.wrong_observation();
  const std::string_view kind = failure.wrong_kind();
  if (kind == probes_kind) return explain_probes(*due, *seen, failure);
  failure.phrase = failure.describe_difference();
  if (seen && (!due || due->value == the_twins))
    failure.phrase = failure.topic() + " was " + seen->value;
  if (kind == "copied" && seen) failure.phrase = "the copy " + seen->about + " was " + seen->value;
  if ((kind == "saved" || kind == "read") && seen)
    failure.phrase = "what was " + std::string(kind) + " " + seen->about + " was " + seen->value;
  if (kind == "hooks" && due && seen)
    failure.phrase = failure.topic() + " were " + seen->value + " instead of " + due->value;
  if (kind == "tie" && due && seen)
    failure.phrase =
        seen->about.substr(3) + " was " + seen->value + ", but the twin's is " + due->value;
  if (kind.starts_with("more-") || kind.starts_with("resident-") || kind == "kept-hook") {
    failure.law = Law::release;
    failure.phrase = seen->value;
  } else if (kind == "effect") {
    failure.law = Law::effect;
    failure.phrase = seen->value;
  } else if (kind == "race") {
    failure.law = Law::ready;
    failure.phrase = seen->value;
  } else if (side_.was_refused) {
    failure.law = Law::atomic;
  } else if (side_.states.contains("after:raise")) {
    failure.law = Law::balance;
  } else {
    failure.law =
        spare_ || side_.states.contains("after:overlap") ? Law::isolate : law_of_result(kind);
  }
}

std::unique_ptr<Oracle> make_toggle_oracle(const Program& program, const Rules& rules) {
  const NetworkInfo* network = rules.network_of(program);
  if (!network) throw std::logic_error("only a network has an oracle for its lines");
  if (network->is_edited) return make_edit_oracle(*network);
  return std::make_unique<ToggleOracle>(*network);
}

}  // namespace hookproof
