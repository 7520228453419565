#include "fuzz/mutate/mutate.h"

#include <algorithm>

#include "model/program/limits.h"
#include "model/program/names.h"
#include "model/program/tree.h"
#include "model/text/format.h"
#include "properties/engine/generate/generate.h"
#include "properties/engine/generate/parts.h"
#include "properties/engine/generate/profile.h"
#include "properties/engine/generate/random.h"
#include "properties/engine/shrink/rewrite.h"

namespace hookproof {
namespace {

constexpr std::size_t max_operations = 1200;
constexpr std::size_t max_lines = 40;
constexpr std::size_t max_modules = 100;
/// The limit on a program's estimated cost, roughly in callbacks.
constexpr std::size_t max_work = 60'000;

class Mutator {
 public:
  /// `network` is null unless the program is a network's.
  Mutator(Program& program, const Program& donor, const NetworkInfo* network, Random& random)
      : program_(program),
        lines_(program.operations),
        donor_(donor),
        network_(network),
        random_(random) {}

  void change() {
    if (!network_) return change_lines();
    const std::size_t switches = network_->switches.empty() ? 0 : 1;
    const std::size_t toggles = network_->toggles.empty() ? 0 : 1;
    switch (random_.weighted({4, 3 * switches, switches, 2 * toggles, toggles})) {
      case 0: change_lines(); break;
      case 1: change_a_switch(); break;
      case 2: borrow_switches(); break;
      case 3: replace_a_toggle(); break;
      default:
        lines_.insert(any_gap(),
                      {0, network_line("enable", {random_.pick(network_->toggles).name})});
    }
    put_the_switches_first();
  }

 private:
  using Lines = std::vector<Operation>;

  void change_lines() {
    const std::size_t hooks = program_.family() == Family::hooks ? 1 : 0;
    switch (random_.weighted({8, 3, 4, 4, 2, 4, 3 * hooks, 2 * hooks, 2 * hooks, hooks})) {
      case 0: return insert();
      case 1: return splice();
      case 2: return erase();
      case 3: return repeat();
      case 4: return std::swap(any_line(), any_line());
      case 5: return change_options(any_line());
      case 6: return remove_a_hook();
      case 7: return retarget(any_line());
      case 8: return grow_tree();
      default: return change_nested(any_line());
    }
  }

  static std::string switches_in(const Lines& lines) {
    const auto line = std::ranges::find(lines, "configure", &Operation::keyword);
    return line == lines.end() ? "" : (*line->as<Statement>())["options"];
  }

  void configure(const std::string& switches) {
    std::erase_if(lines_, [](const Operation& line) { return line.keyword() == "configure"; });
    if (!switches.empty())
      lines_.emplace(lines_.begin(), 0, network_line("configure"))
          ->as<Statement>()
          ->set("options", switches);
  }

  /// A `configure` has no effect in any other place.
  void put_the_switches_first() { configure(switches_in(lines_)); }

  /// Gives a switch any of its choices, or takes one of those that are set back to its default.
  void change_a_switch() {
    const std::string now = switches_in(lines_);
    if (const auto words = split(now); !words.empty() && random_.percent(35)) {
      const std::string_view word = random_.pick(words);
      return configure(with_option(now, word.substr(0, word.find('=')), ""));
    }
    configure(with_any_switch(random_, *network_, now));
  }

  void borrow_switches() {
    std::string now = switches_in(lines_);
    const std::string borrowed = switches_in(donor_.operations);
    for (const std::string_view word : split(borrowed)) now = with_switch(now, word);
    configure(now);
  }

  void replace_a_toggle() {
    const std::string old = (*any_line().as<Statement>())["toggle"];
    const ToggleInfo& toggle = random_.pick(network_->toggles);
    const std::string options = any_options(random_, toggle);
    for (Operation& operation : lines_) {
      Statement& line = *operation.as<Statement>();
      if (old.empty() || line["toggle"] != old) continue;
      line.set("toggle", toggle.name);
      if (!line.is(NetworkLine::disable)) line.set("options", options);
    }
  }

  Lines::iterator at(std::size_t index) {
    return lines_.begin() + static_cast<std::ptrdiff_t>(index);
  }
  Lines::iterator any_gap() { return at(random_.below(lines_.size() + 1)); }
  Operation& any_line() { return lines_[random_.below(lines_.size())]; }
  [[nodiscard]] ModuleId real(std::size_t index) const {
    const auto id = static_cast<ModuleId>(index % program_.modules.size());
    return program_.modules[id].shares.value_or(id);
  }

  /// Returns consecutive lines of the donor, with their modules mapped to this program's modules.
  Lines borrowed(std::size_t first, std::size_t count) {
    Lines run;
    for (std::size_t i = first; i < std::min(first + count, donor_.operations.size()); ++i) {
      if (donor_.operations[i].names_module() && program_.modules.empty()) continue;
      for_each_nested(run.emplace_back(donor_.operations[i]), 0, [&](Operation& op, OperationId) {
        if (op.names_module()) op.module = real(op.module);
      });
    }
    return run;
  }

  void insert() {
    const Lines run = borrowed(random_.below(donor_.operations.size()), random_.scale(1, 8));
    lines_.insert(any_gap(), run.begin(), run.end());
  }

  void splice() {
    const Lines tail = borrowed(random_.below(donor_.operations.size()), max_operations);
    lines_.erase(at(random_.between(1, lines_.size())), lines_.end());
    lines_.insert(lines_.end(), tail.begin(), tail.end());
  }

  void erase() {
    if (lines_.size() == 1) return;
    const std::size_t count = random_.scale(1, lines_.size() - 1);
    const std::size_t first = random_.below(lines_.size() - count + 1);
    lines_.erase(at(first), at(first + count));
  }

  /// Repeats some lines. Renamed copies make a long chain or many contexts. Exact copies reach a
  /// high count of one operation.
  void repeat() {
    const std::size_t first = random_.below(lines_.size());
    const Lines run(at(first), at(std::min(lines_.size(), first + random_.scale(1, 4))));
    const std::size_t salt = random_.percent(50) ? 1 + random_.below(10'000) : 0;
    Lines copies;
    for (std::size_t left = random_.scale(1, run.front().as<Statement>() ? 2 : 128); left > 0;
         --left) {
      for (const Operation& line : run) {
        Operation& copy = copies.emplace_back(line);
        if (salt > 0 && copy.hook_name()) *copy.hook_name() = plain_hook_name(salt + left);
        if (salt > 0 && copy.context_name()) *copy.context_name() = plain_context_name(salt + left);
      }
    }
    lines_.insert(at(first), copies.begin(), copies.end());
  }

  void change_options(Operation& line) {
    std::visit(
        Overloaded{[&](Add& add) { change_spec(add.spec); },
                   [&](Remove& remove) { remove.recurse = !remove.recurse; },
                   [&](Reset& reset) { reset.recurse = !reset.recurse; },
                   [&](Context& context) { context.name = plain_context_name(random_.below(3)); },
                   [&](Statement& statement) { change_options(statement); }, [](auto&) {}},
        line.action);
  }

  void change_spec(HookSpec& spec) {
    switch (random_.below(4)) {
      case 0: spec.pre = !spec.pre; break;
      case 1: spec.post = !spec.post; break;
      case 2: spec.state = !spec.state; break;
      default: spec.around = static_cast<Around>(random_.below(around_names.size()));
    }
  }

  void change_options(Statement& statement) {
    if (statement.words.empty()) return;
    const std::size_t index = random_.below(statement.words.size());
    const Slot& slot = statement.syntax().slots[index];
    std::string& word = statement.words[index];
    if (slot.is_flag()) word = word.empty() ? slot.name : "";
    if (slot.is_name()) word = nth_name(slot.letters, random_.below(4));
    if (!slot.choices.empty()) word = random_.pick(slot.choices);
    if (slot.declared == Slot::Declared::no) return;
    // A network's own names come from the donor.
    const Statement& other =
        *donor_.operations[random_.below(donor_.operations.size())].as<Statement>();
    if (other.has(slot.name) || !slot.positional) word = other[slot.name];
  }

  void remove_a_hook() {
    const std::size_t index = random_.below(lines_.size());
    const Operation& line = lines_[index];
    if (!line.as<Add>()) return;
    Operation removal{line.module, Remove{*line.hook_name(), random_.percent(30), line.second()}};
    if (removal.recursive()) removal.module = 0;
    lines_.insert(at(random_.between(index + 1, lines_.size())), std::move(removal));
  }

  void retarget(Operation& line) {
    if (line.names_module()) line.module = real(random_.below(program_.modules.size()));
  }

  /// Makes the tree deeper or wider under a used module, and moves some lines to the last new one.
  void grow_tree() {
    auto& modules = program_.modules;
    const ModuleId base = any_line().module;
    const bool deep = random_.percent(50);
    ModuleId parent = base;
    for (std::size_t left = random_.scale(1, 32); left > 0; --left) {
      modules[parent].kind = ModuleKind::sequential;
      modules.push_back({"", parent, static_cast<ModuleKind>(random_.weighted({12, 1, 1, 1, 1}))});
      if (deep) parent = static_cast<ModuleId>(modules.size() - 1);
    }
    for (Operation& line : lines_) {
      if (line.module == base && line.names_module() && !line.recursive() && random_.percent(70)) {
        line.module = static_cast<ModuleId>(modules.size() - 1);
      }
    }
    program_ = with_plain_module_names(std::move(program_));
  }

  void change_nested(Operation& line) {
    if (line.nested.empty()) return;
    Nested& nested = line.nested[random_.below(line.nested.size())];
    const Operation& other = any_line();
    if (other.nested.empty() && other.action.index() < core_actions) nested.operation = other;
    if (auto* add = line.as<Add>()) {
      nested.point = random_.percent(50) ? nested.point : random_.pick(throwing_points);
      add->spec.include(nested.point);
    }
  }

  Program& program_;
  Lines& lines_;
  const Program& donor_;
  const NetworkInfo* network_;
  Random& random_;
};

}  // namespace

Program mutate(Program program, const Program& donor, const Rules& rules, std::uint64_t seed) {
  if (program.operations.empty() || donor.operations.empty()) return program;
  Random random{rc::Random(seed)};
  for (std::size_t changes = random.scale(1, 6), tries = 16; changes > 0 && tries > 0; --tries) {
    Program changed = program;
    Mutator(changed, donor, rules.network_of(program), random).change();
    if (!is_well_formed(changed) || !is_affordable(changed)) continue;
    restrict_to(rules, changed);
    if (changed.operations.empty() || !supports(rules, changed) || changed == program) continue;
    program = std::move(changed);
    --changes;
  }
  return program;
}

bool is_affordable(const Program& program) {
  const auto& [modules, operations, earlier, network] = program;
  if (program.family() != Family::hooks) {
    return operations.size() <= max_lines && modules.size() <= limits::tree_modules;
  }
  if (operations.size() > max_operations || modules.size() > max_modules ||
      ModuleTree(modules).deeper_than(limits::module_depth)) {
    return false;
  }
  // Each `share` of a module may double the cost of a call, as each `twice` hook does.
  auto doublings = static_cast<std::size_t>(
      std::ranges::count_if(modules, [](const Module& m) { return m.shares && !m.tie; }));
  std::size_t twice_hooks = 0;
  std::size_t hooks = 0;
  std::size_t work = 0;
  for_each_operation(program, [&](const Operation& operation, OperationId) {
    if (const Add* add = operation.as<Add>()) {
      ++hooks;
      if (add->spec.around == Around::twice) ++twice_hooks;
    }
    if (operation.as<Reload>()) work += 200 * modules.size();
    const std::size_t shift =
        operation.as<Call>() ? std::min<std::size_t>(doublings + twice_hooks, 20) : 0;
    work += (hooks + (operation.is_read_only() || operation.as<Clone>() || operation.as<Drop>()
                          ? 8 * modules.size()
                          : 0))
            << shift;
  });
  return twice_hooks <= max_twice_hooks && work <= max_work;
}

std::optional<Source> read_input(std::span<const std::uint8_t> input, const Rules& rules) {
  try {
    Source source = parse({reinterpret_cast<const char*>(input.data()), input.size()});
    const Program& program = source.program;
    const bool fits =
        !program.operations.empty() && supports(rules, program) && is_affordable(program);
    return fits ? std::optional(std::move(source)) : std::nullopt;
  } catch (const ParseError&) {
    return std::nullopt;
  }
}

std::size_t write_input(Program program, std::span<std::uint8_t> room) {
  std::string text = format(program);
  while (text.size() > room.size() && !program.operations.empty()) {
    program.operations.pop_back();
    text = format(program);
  }
  const std::size_t size = std::min(text.size(), room.size());
  std::copy_n(text.begin(), size, room.begin());
  return size;
}

}  // namespace hookproof
