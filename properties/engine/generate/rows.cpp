#include "properties/engine/generate/rows.h"

#include "model/program/names.h"
#include "properties/engine/generate/writer.h"

namespace hookproof::rows {
namespace {

/// Returns the toggles that a disturbance is for: its stack, or else its one toggle.
std::vector<NetworkPlan::Chosen> members_of(const Row& row) {
  if (row.stack.empty()) return {row.first};
  std::vector<NetworkPlan::Chosen> members(row.stack.size());
  for (std::size_t i = 0; i < members.size(); ++i) members[i].toggle = row.stack[i];
  return members;
}

Writer& all_on(Writer& writer, const Row& row) {
  for (const NetworkPlan::Chosen& chosen : members_of(row)) {
    if (!writer.is_on(*chosen.toggle)) writer.on(chosen);
  }
  return writer;
}

Writer& all_off(Writer& writer, const Row& row) {
  const std::vector<NetworkPlan::Chosen> members = members_of(row);
  for (const NetworkPlan::Chosen& chosen : std::views::reverse(members)) writer.off(*chosen.toggle);
  return writer;
}

Writer& all_prepared(Writer& writer, const Row& row) {
  for (const NetworkPlan::Chosen& chosen : members_of(row)) writer.prepare(*chosen.toggle);
  return writer;
}

/// Returns the blocks that the toggles change, and the network's usual ones.
std::vector<std::string> blocks_of(const Row& row) {
  std::vector<std::string> blocks;
  const auto add = [&](const std::string& block) {
    if (std::ranges::count(blocks, block) == 0) blocks.push_back(block);
  };
  for (const NetworkPlan::Chosen& chosen : members_of(row))
    std::ranges::for_each(chosen.toggle->blocks, add);
  std::ranges::for_each(row.network->blocks, add);
  return blocks;
}

void repeated(Writer& writer, const Row& row) {
  all_on(writer.run(), row);
  for (const std::string& call : writer.calls()) {
    writer.line("repeat", {call});
    if (!row.network->is_large()) writer.set("long", "long");
  }
}

void cycled(Writer& writer, const Row& row) {
  all_prepared(writer, row);
  for (const NetworkPlan::Chosen& chosen : members_of(row)) writer.cycle(chosen);
  all_on(writer, row).run();
}

void disabled_on_a_copy(Writer& writer, const Row& row) {
  all_on(writer, row).line("clone").run();
  all_off(writer, row).run().line("swap").run();
}

void disabled_on_the_original(Writer& writer, const Row& row) {
  all_on(writer, row).line("clone").line("swap");
  all_off(writer, row).line("swap").use();
}

void saved(Writer& writer, const Row& row) {
  all_on(writer, row).line("save").run().line("load").run();
  writer.line("save").set("pretrained", "pretrained");
  if (row.network->has("clone")) writer.line("clone").set("saved", "saved").run();
}

void saved_afterwards(Writer& writer, const Row& row) {
  all_on(writer, row).run();
  all_off(writer, row).line("save");
  writer.line("save").set("pretrained", "pretrained");
  if (row.network->has("clone")) writer.line("clone").line("clone").set("saved", "saved");
}

/// Makes each edit that the network has, and follows it with a call.
void edited(Writer& writer, const Row& row) {
  const std::string call = all_on(writer, row).calls().front();
  const auto edit = [&](std::string_view keyword, std::initializer_list<std::string> words = {}) {
    if (row.network->has(keyword)) writer.line(keyword, words).run();
  };
  edit("inference", {"on"});
  edit("inference", {"off"});
  writer.line("train", {call});
  for (const char* keyword : {"step", "write", "read", "copy", "overlap-copies"}) edit(keyword);
  edit("fit", {call});
  for (const char* mode : {"train", "eval"}) edit("mode", {mode});
  for (const char* target : {"double", "float", "device", "host"}) edit("to", {target});
}

/// A hook that is added to a copy must not take the place of one that was copied.
void restarted(Writer& writer, const Row& row) {
  const std::string& block = row.network->blocks.front();
  all_on(writer, row).line("probe", {"a", block});
  writer.line("clone").set("saved", "saved").set("restart", "restart");
  writer.line("probe", {"b", block}).run();
}

/// Overlaps each call with the next in two threads, both early and further on. The numbers say
/// after how many module boundaries the threads are switched.
void overlapped(Writer& writer, const Row& row) {
  all_on(writer, row);
  const std::vector<CallInfo>& calls = row.network->calls;
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const std::string& next = calls[(i + 1) % calls.size()].name;
    writer.line("overlap", {calls[i].name, next}).set("first", "3").set("second", "3");
    writer.line("overlap", {calls[i].name, next}).set("first", "6").set("second", "12");
  }
}

/// Raises in each block. Another call comes next, because the call that raised would pass through
/// the same modules and might put them right.
void interrupted(Writer& writer, const Row& row) {
  const std::vector<std::string> calls = all_on(writer, row).calls();
  for (const std::string& block : blocks_of(row)) {
    writer.line("raise", {calls.front()}).set("in", block);
    if (calls.size() > 1) writer.line("run", {calls.back()});
    writer.run();
  }
  // What the exception has left may look like the toggle's own work, and go with what that needs.
  if (!row.first.toggle->needs.empty()) all_off(writer, row).run();
}

/// A probe that is added before the toggle and one that is added after it must both stay, and one
/// that is removed meanwhile must not come back. Each block gets all three.
void probed_through(const std::string& registry, Writer& writer, const Row& row) {
  const std::vector<std::string> blocks = blocks_of(row);
  const auto name = [&](std::size_t probe, std::size_t block) {
    return plain_hook_name(probe * blocks.size() + block);
  };
  const auto add = [&](std::size_t probe) {
    for (std::size_t i = 0; i < blocks.size(); ++i)
      writer.line("probe", {name(probe, i), blocks[i]}).set("via", registry);
  };
  const auto remove = [&](std::size_t probe) {
    for (std::size_t i = 0; i < blocks.size(); ++i) writer.line("unprobe", {name(probe, i)});
  };
  add(0);
  add(1);
  all_on(writer, row);
  add(2);
  writer.run();
  remove(0);
  all_off(writer.run(), row).run();
  remove(1);
  remove(2);
}

void probed(Writer& writer, const Row& row) { probed_through("", writer, row); }

void probed_in_its_registry(Writer& writer, const Row& row) {
  probed_through(row.first.toggle->registry, writer, row);
}

/// No sum here has three terms, so the steps are those of the declared optimizer, and are exact.
void stepped(Writer& writer, const Row& row) {
  all_on(writer, row).run().step().set("keep", "keep").run().line("clear").set("zeros", "zeros");
  writer.step().line("resume").step().run();
  if (row.network->has("save")) writer.line("save");
  if (row.first.toggle->can_disable) all_off(writer, row).step();
}

/// Each call follows another in one step, since it may use weights that the other has not.
void accumulated(Writer& writer, const Row& row) {
  const std::vector<std::string> calls = all_on(writer, row).trained_calls();
  for (std::size_t i = 0; i < calls.size(); ++i) {
    writer.line("forward", {calls[i]}).set("nosync", "nosync").line("backward");
    writer.line("forward", {calls[(i + 1) % calls.size()]}).line("backward").line("step");
  }
  writer.forward().line("backward").run().forward().line("backward").line("clip").line("step");
  const std::string& call = calls.front();
  writer.line("forward", {call}).line("forward", {call}).line("backward").line("step").run();
  writer.line("repeat", {call}).set("steps", "steps").leave_on();
}

/// The optimizer is older than the toggle, which comes and goes in the middle of a step.
void switched_in_a_step(Writer& writer, const Row& row) {
  all_prepared(writer, row).step().forward();
  all_on(writer, row).line("backward").line("step").step().run().forward();
  all_off(writer, row).line("backward").line("step").step();
}

}  // namespace

bool can_train(const NetworkInfo& network, const std::vector<const ToggleInfo*>& toggles) {
  return std::ranges::any_of(network.calls, &CallInfo::has_gradient) &&
         std::ranges::all_of(toggles, [&](const ToggleInfo* toggle) {
           return std::ranges::all_of(network.with_needs(*toggle), &ToggleInfo::trains);
         });
}

bool trains(Write disturbance) {
  return disturbance == stepped || disturbance == accumulated || disturbance == switched_in_a_step;
}

void stacked(Writer& writer, const Row& row) { all_on(writer, row).use().run(); }

void stacked_and_taken_apart(Writer& writer, const Row& row) {
  constexpr std::size_t most_toggles_with_room = 20;
  stacked(writer, row);
  if (row.stack.size() > most_toggles_with_room) return;
  for (const ToggleInfo* toggle : std::views::reverse(row.stack)) writer.off(*toggle).run();
  all_on(writer.line("inspect"), row);
  for (const ToggleInfo* toggle : row.stack) writer.off(*toggle).run();
  all_off(writer, row);  // A toggle stays on for as long as a newer one needs it or wraps it.
}

void trained_stack(Writer& writer, const Row& row) {
  all_on(writer, row).step().run().line("resume").step();
  writer.forward().set("nosync", "nosync").line("backward");
  writer.forward().line("backward").line("clip").line("step").run();
}

void trained_pair(Writer& writer, const Row& row) {
  const std::string call = writer.on(row.first).prepare(*row.second.toggle).trained_calls().front();
  writer.line("forward", {call}).on(row.second).line("forward", {call});
  writer.line("backward").line("step").run();
  writer.forward().set("nosync", "nosync").line("backward").step();
}

void alone(Writer& writer, const Row& row) {
  // The second run meets what the first has left behind.
  writer.on(row.first).use().run();
  if (row.first.toggle->can_disable) writer.off(*row.first.toggle).run().line("inspect").use();
}

void with_other_options(Writer& writer, const Row& row) {
  writer.on(row.first).use().run();
  if (row.network->has("save")) writer.line("save");
}

void briefly(Writer& writer, const Row& row) {
  const ToggleInfo& toggle = *row.first.toggle;
  const std::string call = writer.on(row.first).each_call("run").calls().front();
  if (toggle.is_for_training()) {
    writer.step().forward().set("nosync", "nosync").line("backward").step();
  } else if (!toggle.moves && !toggle.has_reference) {
    writer.line("train", {call});
  }
  // What a call has left behind shows in the next one, which may be the one after `disable`.
  if (!toggle.can_disable) writer.run();
  if (toggle.stays_on_device) writer.leave_on();
}

void briefly_with_options(Writer& writer, const Row& row) {
  const ToggleInfo& toggle = *row.first.toggle;
  const std::string call = writer.on(row.first).calls().front();
  if (!toggle.moves) writer.line("train", {call});
  if (toggle.moves || !row.network->call(call)->has_gradient) writer.run();
  if (!toggle.can_disable) writer.run();
  writer.leave_on();
}

void nested_pair(Writer& writer, const Row& row) {
  const ToggleInfo& second = *row.second.toggle;
  writer.on(row.first).on(row.second).use();
  // A leak seldom depends on the order, and looking for one takes several calls.
  if (row.first.toggle < &second) writer.line("repeat", {row.network->calls.front().name});
  if (second.can_disable) writer.off(second).run().cycle(row.second);
}

void crossed_pair(Writer& writer, const Row& row) {
  // The calls in between may make a toggle keep something.
  writer.prepare_beside(*row.second.toggle, *row.first.toggle);
  writer.on(row.first).run().on(row.second).each_call("run");
  if (row.first.toggle->can_disable) writer.off(*row.first.toggle).use();
  writer.off(*row.second.toggle).off(*row.first.toggle);
}

std::vector<Write> disturbances(const NetworkInfo& network, const ToggleInfo& toggle) {
  const bool has_probes = !network.registries.empty();
  const bool learns = can_train(network, {&toggle});
  const auto all = std::to_array<std::pair<Write, bool>>({
      {repeated, true},
      {cycled, toggle.can_disable},
      {disabled_on_a_copy, network.has("clone")},
      {disabled_on_the_original, network.has("clone") && toggle.can_disable},
      {saved, network.has("save")},
      {saved_afterwards, network.has("save") && toggle.can_disable},
      {edited, network.is_edited},
      {restarted, network.restarts && has_probes},
      {overlapped, network.allows_threads},
      {interrupted, true},
      {probed, has_probes},
      {probed_in_its_registry, has_probes && !toggle.registry.empty()},
      {stepped, learns},
      {accumulated, learns},
      {switched_in_a_step, learns},
  });
  std::vector<Write> applying;
  for (const auto& [write, applies] : all) {
    if (applies) applying.push_back(write);
  }
  return applying;
}

}  // namespace hookproof::rows
