#include "properties/engine/generate/table.h"

#include <algorithm>

#include "model/program/names.h"
#include "properties/engine/generate/writer.h"

namespace hookproof {
namespace {

/// Saving a larger model under each toggle would be slow, so only random programs do that.
constexpr std::size_t most_megabytes_to_save = 64;

/// A probe that is added before the toggle and one that is added after it must both stay, and one
/// that is removed meanwhile must not come back. Each block gets all three.
Program with_probes(const NetworkInfo& network, const ToggleInfo& toggle, const std::string& via) {
  Words blocks(network.blocks.begin(), network.blocks.end());
  blocks.insert(toggle.blocks.begin(), toggle.blocks.end());
  Writer writer(network);
  const auto edit_each = [&](bool adds, std::initializer_list<std::size_t> probes) -> Writer& {
    for (const std::size_t probe : probes) {
      std::size_t number = probe * blocks.size();
      for (const std::string& block : blocks) {
        const std::string name = plain_hook_name(number++);
        adds ? writer.line("probe", {name, block}, "via", via) : writer.line("unprobe", {name});
      }
    }
    return writer;
  };
  edit_each(true, {0, 1}).on(toggle);
  edit_each(true, {2}).run();
  edit_each(false, {0}).run().off(toggle).run();
  return edit_each(false, {1, 2}).finish();
}

std::vector<Program> further_programs(const NetworkInfo& network, const ToggleInfo& toggle) {
  const auto writer = [&] { return Writer(network); };
  std::vector<Program> programs;
  for (const ToggleOption& option : toggle.options) {
    for (std::size_t i = 1; i < option.choices.size(); ++i) {
      const std::string options = with_option("", option.name, option.choices[i]);
      programs.push_back(writer().on(toggle, options).use().run().finish());
    }
  }
  programs.push_back(writer().run().on(toggle).each_call("repeat").finish());
  programs.push_back(
      writer().prepare(toggle).line("cycle", {toggle.name}).on(toggle).run().finish());
  if (network.can_clone) {
    programs.push_back(
        writer().on(toggle).line("clone").run().off(toggle).run().line("swap").run().finish());
    programs.push_back(
        writer().on(toggle).line("clone").line("swap").off(toggle).line("swap").use().finish());
  }
  if (network.can_save && network.megabytes < most_megabytes_to_save) {
    Writer saving = writer();
    saving.on(toggle).line("save").run().line("load").run();
    saving.line("save", {}, "pretrained", "pretrained").line("clone", {}, "saved", "saved").run();
    programs.push_back(saving.finish());
  }
  if (network.allows_threads) programs.push_back(writer().on(toggle).overlap_each().finish());
  std::vector<std::string> blocks = toggle.blocks;
  if (std::ranges::count(blocks, network.blocks.back()) == 0)
    blocks.push_back(network.blocks.back());
  programs.push_back(writer().on(toggle).raise_in_each(blocks).finish());
  if (network.registries.empty()) return programs;
  programs.push_back(with_probes(network, toggle, ""));
  if (network.registry(toggle.registry) != network.registries.data() && !toggle.registry.empty())
    programs.push_back(with_probes(network, toggle, toggle.registry));
  return programs;
}

}  // namespace

std::vector<TableProgram> table_programs(const NetworkInfo& network) {
  const std::vector<ToggleInfo>& toggles = network.toggles;
  std::vector<TableProgram> programs;
  for (std::size_t i = 0; i < toggles.size(); ++i) {
    Writer alone(network);
    alone.on(toggles[i]).use().off(toggles[i]).run().line("inspect");
    programs.push_back({i, i, true, alone.use().finish()});
  }
  for (std::size_t i = 0; i < toggles.size(); ++i) {
    for (std::size_t j = 0; j < toggles.size(); ++j) {
      const ToggleInfo& first = toggles[i];
      const ToggleInfo& second = toggles[j];
      if (i == j || network.are_exclusive(first, second)) continue;
      Writer nested(network);
      nested.on(first).on(second).use();
      // A leak seldom depends on the order, and looking for one takes several calls.
      if (i < j) nested.line("repeat", {network.calls.front().name});
      programs.push_back(
          {i, j, true, nested.off(second).run().line("cycle", {second.name}).finish()});
      // This order of removal also has calls in between, which may make a toggle keep something.
      Writer other(network);
      other.on(first).run().on(second).run();
      if (first.can_disable) other.off(first).use();
      programs.push_back({i, j, true, other.off(second).off(first).finish()});
    }
  }
  for (std::size_t i = 0; i < toggles.size(); ++i) {
    for (Program& program : further_programs(network, toggles[i]))
      programs.push_back({i, i, false, std::move(program)});
  }
  // Compiling costs as much as dozens of other programs, so a short budget leaves it for last.
  std::stable_partition(programs.begin() + static_cast<std::ptrdiff_t>(toggles.size()),
                        programs.end(), [&](const TableProgram& p) {
                          return !toggles[p.first].compiles && !toggles[p.second].compiles;
                        });
  return programs;
}

}  // namespace hookproof
