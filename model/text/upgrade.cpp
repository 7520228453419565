#include "model/text/upgrade.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <stdexcept>
#include <utility>

#include "model/program/tree.h"

namespace hookproof {
namespace {

using Texts = std::vector<std::string>;

constexpr auto keywords = std::to_array<std::string_view>(
    {"enable", "disable", "place", "omit", "reenter", "raise", "run", "inspect"});
constexpr auto whole_kinds = std::to_array<std::string_view>({"transformer", "flux", "wan"});
constexpr auto hooks =
    std::to_array<std::string_view>({"align", "groups", "cast", "cache", "skip"});
constexpr auto networks = std::to_array<std::string_view>({"tree", "flux-4", "wan-4"});
constexpr auto blocks = std::to_array<std::string_view>({"0", "1", "2", "3"});

/// Returns the options of a hook's `enable` line, or of `run`.
std::vector<std::string_view> options_of(std::string_view name) {
  static const std::map<std::string_view, std::string_view> options{
      {"align", "offload mixed split spelling=device spelling=index spelling=type"},
      {"groups", "leaf stream record disk size=1 size=2 size=3"},
      {"cache", "direct method=first-block method=pyramid method=taylor method=magnitude"},
      {"skip", "part=whole part=feed-forward part=attention"},
      {"run", "guided reversed steps=1 steps=2 steps=3 steps=4 steps=5"}};
  return split(options.contains(name) ? options.at(name) : "");
}

std::string take_one_of(Line& line, std::span<const std::string_view> choices) {
  const std::string wanted = "one of " + joined(choices);
  const Word& word = line.take(wanted.c_str());
  const auto index = index_of(word.text, choices);
  if (!index) reject(word, "expected " + wanted + ", not " + quoted(word.text));
  return std::string(choices[*index]);
}

/// Returns the rest of the line as a toggle's options. A flag becomes `NAME=yes`.
std::string read_options(Line& line, std::string_view name) {
  std::string options;
  while (!line.at_end() && !options_of(name).empty()) {
    const std::string word = take_one_of(line, options_of(name));
    const std::size_t equals = word.find('=');
    options = with_option(options, word.substr(0, equals),
                          equals == std::string::npos ? "yes" : word.substr(equals + 1));
  }
  return options;
}

bool has(const std::string& options, std::string_view word) {
  return options.find(word) != std::string::npos;
}

/// Whether a condition of a trigger on these lines could have that word.
bool is_condition(std::string_view word) {
  static const Words words = [] {
    Words all{"used", "tied", "tied-twice", "shared", "block"};
    all.insert(keywords.begin(), keywords.end());
    for (const std::string_view block : blocks) all.insert("block=" + std::string(block));
    for (const std::string_view name : {"align", "groups", "cast", "cache", "skip", "run"}) {
      all.emplace(name);
      for (const std::string_view option : options_of(name))
        all.insert({std::string(option), std::string(option.substr(0, option.find('=')))});
    }
    return all;
  }();
  return word.starts_with("on:") || words.contains(word.substr(word.find(':') + 1));
}

/// Returns the kinds of observation that have taken the place of a stock-hook line's kind.
Texts kinds_for(const std::string& kind) {
  if (kind == "weight") return {"weight", "tie", "type", "device"};
  if (kind == "peak" || kind == "idle" || kind == "leak") return {"effect"};
  return {kind == "race" ? "race" : "output"};
}

}  // namespace

bool StockReader::knows(std::string_view keyword) {
  return index_of(keyword, keywords).has_value();
}

bool StockReader::is_whole_network(std::string_view kind) {
  return index_of(kind, whole_kinds).has_value();
}

StockReader::StockReader(Source& source, std::string_view whole_kind) : program_(source.program) {
  std::vector<Module>& modules = program_.modules;
  source.is_translated = true;
  program_.network = "tree";
  if (is_keyword(whole_kind, "transformer")) {
    modules.front().kind = ModuleKind::sequential;
    for (const std::string_view block : blocks) modules.push_back({"c" + std::string(block), 0});
    raising_block_ = "c2";
  } else if (!whole_kind.empty()) {
    modules.clear();
    program_.network = lower_case(std::string(whole_kind)) + "-4";
    raising_block_ = is_keyword(whole_kind, "flux") ? "transformer_blocks.2" : "blocks.2";
  }
  std::vector<Position>& positions = source.module_positions;
  const Position first = positions.front();
  positions.insert(positions.begin(), first);
  positions.resize(modules.size() + 1, first);
}

void StockReader::read(const Word& keyword, Line& line,
                       const std::function<ModuleId()>& take_module) {
  const std::string word = lower_case(std::string(keyword.text));
  if (word == "enable") return enable(line);
  if (word == "disable") return disable(line);
  if (word == "run") return run(line);
  if (word == "inspect") {
    add("inspect");
  } else if (word == "place") {
    // This toggle leaves the model on the device. While another one moves it, it is left out.
    add("enable", "place");
    add("disable", "place");
    is_placed_ |= std::ranges::count(on_, "align") + std::ranges::count(on_, "groups") == 0;
  } else if (word == "raise") {
    const std::string path = path_of(take_module());
    if (raises_in_.empty()) raises_in_ = raising_block_.empty() ? path : raising_block_;
  } else if (word == "omit" || word == "reenter") {
    add("enable", for_next_run_.emplace_back(word + "-" + std::to_string(take_module())));
  } else {
    reject(keyword, "expected one of " + joined(keywords) + ", not " + quoted(keyword.text));
  }
}

void StockReader::enable(Line& line) {
  const std::string hook = take_one_of(line, hooks);
  const std::string toggle = hook == "skip" ? "skip-" + take_one_of(line, blocks) : hook;
  std::string options = read_options(line, hook);
  if (!has(options, "stream")) options = with_option(options, "record", "");
  // A module that stands in two places cannot be in both halves of the model.
  const auto is_share = [](const Module& module) { return module.shares && !module.tie; };
  if (std::ranges::any_of(program_.modules, is_share))
    options = with_option(with_option(options, "mixed", ""), "split", "");
  if (hook == "align" && is_placed_) return;
  if (std::ranges::count(on_, toggle) == 0) on_.push_back(toggle);
  add("enable", toggle).set("options", options);
}

void StockReader::disable(Line& line) {
  const std::string hook = take_one_of(line, hooks);
  const auto is_of_it = [&](const std::string& toggle) { return toggle.starts_with(hook); };
  if (std::ranges::none_of(on_, is_of_it)) add("disable", hook == "skip" ? "skip-0" : hook);
  for (const std::string& toggle : on_) {
    if (is_of_it(toggle)) add("disable", toggle);
  }
  std::erase_if(on_, is_of_it);
}

/// Each call but `step` takes five steps, which are the most that a line could ask for.
void StockReader::run(Line& line) {
  const std::string options = read_options(line, "run");
  std::string call = has(options, "steps") && !has(options, "steps=1") ? "steps" : "step";
  if (has(options, "guided")) call = "guided";
  if (has(options, "reversed") && !program_.modules.empty()) call = "reversed";
  if (raises_in_.empty()) {
    add("run", call);
  } else {
    add("raise", call).set("in", std::exchange(raises_in_, {}));
  }
  for (const std::string& toggle : std::exchange(for_next_run_, {})) add("disable", toggle);
}

Statement& StockReader::add(std::string_view keyword, const std::string& operand) {
  return *program_.operations.emplace_back(0, network_line(keyword, {operand})).as<Statement>();
}

/// The subjects call a module's children `c0`, `c1` and so on.
std::string StockReader::path_of(ModuleId module) const {
  const std::optional<ModuleId> parent =
      module == 0 ? std::nullopt : program_.modules[module].parent;
  if (!parent) return "root";
  const std::vector<ModuleId> siblings = ModuleTree(program_.modules).children(*parent);
  const auto index = std::ranges::find(siblings, module) - siblings.begin();
  return (*parent == 0 ? "" : path_of(*parent) + ".") + "c" + std::to_string(index);
}

bool has_stock_network(const Program& program) {
  return std::ranges::count(networks, program.network) > 0;
}

namespace {

/// Returns the condition for a network's line, with a space before it.
std::string upgrade_condition(std::string word) {
  bool is_wanted = !word.starts_with('!');
  if (!is_wanted) word.erase(0, 1);
  if (!is_condition(word)) {
    throw std::invalid_argument("unknown condition " + hookproof::quoted(word) +
                                "; expected a word of a stock-hook line");
  }
  if (word.starts_with("steps") && word != "steps=1") is_wanted = !is_wanted;
  if (word.starts_with("steps")) word = "step";
  if (word == "with:raise") word = "raise";
  constexpr std::string_view block = "block=";
  if (const auto at = word.find(block); at != std::string::npos)
    word.replace(at, block.size(), "skip-");
  if (word == "on:transformer") {
    word = "on:tree";
  } else if (word.starts_with("on:")) {
    word += "-4";
  }
  return (is_wanted ? " " : " !") + word;
}

}  // namespace

std::vector<std::string> upgrade_trigger(std::string_view text) {
  std::istringstream words{std::string(text)};
  std::string word;
  words >> word;
  if (!StockReader::knows(word))
    throw std::invalid_argument("unknown action " + hookproof::quoted(word) + "; expected " +
                                joined(keywords));
  // A run in which a module raised has become a line of its own.
  Texts starts{word};
  if (word == "run") starts.emplace_back("raise");
  if (word == "place" || word == "omit" || word == "reenter") starts = {"enable " + word};
  std::string conditions;
  Texts endings{""};
  while (words >> word) {
    if (word.starts_with("fact:")) {
      endings = kinds_for(word.substr(word.find(':') + 1));
      for (std::string& ending : endings) ending.insert(0, " fact:");
      continue;
    }
    conditions += upgrade_condition(word);
  }
  Texts triggers;
  for (const std::string& start : starts) {
    for (const std::string_view network : networks) {
      for (const std::string& ending : endings)
        triggers.push_back(
            std::string(start).append(conditions).append(" on:").append(network).append(ending));
    }
  }
  return triggers;
}

}  // namespace hookproof
