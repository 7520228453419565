#include "properties/engine/shrink/pattern.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "model/program/tree.h"

namespace hookproof {
namespace {

constexpr std::size_t comparisons_per_search = 200'000;

/// A one-to-one renaming from the pattern to the program, built up and undone like a stack.
template <class T>
using Renaming = std::vector<std::pair<T, T>>;

template <class T>
bool pair_up(Renaming<T>& renaming, T from, T to) {
  for (const auto& [known_from, known_to] : renaming) {
    if (known_from == from || known_to == to) return known_from == from && known_to == to;
  }
  renaming.emplace_back(from, to);
  return true;
}

bool has_flags(const HookSpec& spec, const HookSpec& wanted) {
  const bool around = wanted.around == Around::none || wanted.around == spec.around ||
                      (wanted.around == Around::once && spec.around != Around::none);
  return around && (wanted.throws & ~spec.throws) == 0 &&
         std::ranges::all_of(
             flags, [&](const Flag& flag) { return spec.*flag.member || !(wanted.*flag.member); });
}

/// Whether the statement does all that `wanted` does. Names are not compared here.
bool covers(const Statement& statement, const Statement& wanted) {
  if (statement.index != wanted.index) return false;
  const bool exactly =
      info_of(wanted.syntax().family).options_are_alternatives && !wanted.is("evaluate");
  for (std::size_t i = 0; i < wanted.words.size(); ++i) {
    const Slot& slot = wanted.syntax().slots[i];
    if (slot.is_name() || (wanted.words[i] == slot.default_word() && !exactly)) continue;
    if (slot.declared == Slot::Declared::options) {
      return std::ranges::includes(split(statement.words[i]), split(wanted.words[i]));
    }
    // Most schedules of two threads show the same race.
    const bool is_schedule = slot.name == "first" || slot.name == "second";
    if (!is_schedule && statement.words[i] != wanted.words[i]) return false;
  }
  return true;
}

/// Whether the action does all that `wanted`, which is of the same kind, does.
bool covers(const Operation& operation, const Operation& wanted) {
  if (operation.second() != wanted.second()) return false;
  if (wanted.recursive() && !operation.recursive()) return false;
  if (const auto* line = wanted.as<Statement>()) return covers(*operation.as<Statement>(), *line);
  if (const auto* add = wanted.as<Add>()) return has_flags(operation.as<Add>()->spec, add->spec);
  if (const auto* call = wanted.as<Call>()) return operation.as<Call>()->kwargs || !call->kwargs;
  if (const auto* clone = wanted.as<Clone>()) return operation.as<Clone>()->saved || !clone->saved;
  return !wanted.as<Grad>() || operation.action == wanted.action;
}

struct Item {
  const Operation* operation;
  OperationId id;
  /// The point at which the operation is nested, if it is.
  std::optional<Point> point;
  /// The index of the next item with the same hook name, or the number of items.
  std::size_t next_namesake = 0;
};

/// Scopes come before their call, and reactions after their add.
void flatten(const Item& item, std::vector<Item>& items) {
  const Operation& operation = *item.operation;
  if (!operation.as<Call>()) items.push_back(item);
  for (std::size_t i = 0; i < operation.nested.size(); ++i) {
    flatten({&operation.nested[i].operation, nested_id(item.id, i), operation.nested[i].point},
            items);
  }
  if (operation.as<Call>()) items.push_back(item);
}

std::vector<Item> items_of(const Program& program) {
  std::vector<Item> items;
  for (OperationId id = 0; id < program.operations.size(); ++id) {
    flatten({&program.operations[id], id, std::nullopt}, items);
  }
  std::unordered_map<std::string_view, std::size_t> last;
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i].next_namesake = items.size();
    const std::string* name = items[i].operation->hook_name();
    if (!name) continue;
    const auto [earlier, is_first] = last.try_emplace(*name, i);
    if (!is_first) items[std::exchange(earlier->second, i)].next_namesake = i;
  }
  return items;
}

/// Whether the program has as many shares, and as many ties, as the pattern.
bool shares_enough(const Program& program, const Program& pattern) {
  const auto count = [](const Program& in, bool tie) {
    return std::ranges::count_if(
        in.modules, [&](const Module& module) { return module.shares && module.tie == tie; });
  };
  return count(program, false) >= count(pattern, false) &&
         count(program, true) >= count(pattern, true);
}

class Matcher {
 public:
  Matcher(const Program& program, const Program& pattern)
      : program_(program),
        pattern_(pattern),
        program_tree_(program.modules),
        pattern_tree_(pattern.modules),
        items_(items_of(program)),
        wanted_(items_of(pattern)) {}

  Containment search() {
    if (program_.network == pattern_.network && shares_enough(program_, pattern_) && extend(0))
      return Containment::present;
    return comparisons_ > comparisons_per_search ? Containment::undecided : Containment::absent;
  }

  /// After a match, returns the operation that matched the pattern's last edit. If the pattern has
  /// no edit, it returns the one that matched its last operation. So it does for a network, since
  /// without the edit a toggle that has one fault would never be checked again.
  [[nodiscard]] OperationId culprit() const {
    if (pattern_.family() == Family::network) return items_[positions_.back()].id;
    const auto edit = std::find_if(wanted_.rbegin(), wanted_.rend(), [](const Item& item) {
      return !item.operation->is_read_only();
    });
    const auto back = edit == wanted_.rend() ? 0 : edit - wanted_.rbegin();
    return items_[positions_.rbegin()[back]].id;
  }

 private:
  /// What a match commits later operations to: a module, and a name if the pattern uses it again.
  using Commitment = std::pair<std::optional<ModuleId>, std::string_view>;

  /// `sizes` are the sizes that the three renamings had before the item `index` was matched.
  [[nodiscard]] Commitment committed_since(const std::array<std::size_t, 3>& sizes,
                                           std::size_t index) const {
    Commitment commitment;
    if (modules_.size() > sizes[0]) commitment.first = modules_.back().second;
    if (contexts_.size() > sizes[2]) commitment.second = contexts_.back().second;
    if (hooks_.size() > sizes[1] && wanted_[index].next_namesake < wanted_.size()) {
      commitment.second = hooks_.back().second;
    }
    return commitment;
  }

  bool extend(std::size_t from) {
    const std::size_t index = positions_.size();
    if (index == wanted_.size()) return true;
    const std::size_t still_needed = wanted_.size() - index;
    const auto sizes = std::array{modules_.size(), hooks_.size(), contexts_.size()};
    // Of the matches that commit to the same things, the earliest leaves the most room.
    std::set<Commitment> tried;
    for (std::size_t at = from; at + still_needed <= items_.size(); ++at) {
      if (++comparisons_ > comparisons_per_search) return false;
      bool exhausted = false;
      if (matches(items_[at], wanted_[index]) && recurs_alike(at, index)) {
        const Commitment commitment = committed_since(sizes, index);
        // A statement may bind several names at once.
        const bool binds_many = items_[at].operation->as<Statement>() && hooks_.size() > sizes[1];
        exhausted = commitment == Commitment{} && !binds_many;
        positions_.push_back(at);
        if ((binds_many || tried.insert(commitment).second) && extend(at + 1)) return true;
        positions_.pop_back();
      }
      modules_.resize(sizes[0]);
      hooks_.resize(sizes[1]);
      contexts_.resize(sizes[2]);
      if (exhausted) break;
    }
    return false;
  }

  /// Whether the program uses this hook name again in each way that the pattern does.
  [[nodiscard]] bool recurs_alike(std::size_t at, std::size_t index) const {
    while ((index = wanted_[index].next_namesake) < wanted_.size()) {
      const std::size_t kind = wanted_[index].operation->action.index();
      do {
        at = items_[at].next_namesake;
        if (at == items_.size()) return false;
      } while (items_[at].operation->action.index() != kind);
    }
    return true;
  }

  bool matches(const Item& item, const Item& wanted_item) {
    const Operation& operation = *item.operation;
    const Operation& wanted = *wanted_item.operation;
    if (operation.action.index() != wanted.action.index() || !covers(operation, wanted))
      return false;
    if (wanted_item.point && wanted_item.point != item.point) return false;
    if (wanted.as<Statement>() &&
        !bind_names(*operation.as<Statement>(), *wanted.as<Statement>())) {
      return false;
    }
    if (!wanted.names_module()) return true;
    const auto bind_name = [](auto& renaming, const std::string* from, const std::string* to) {
      return from && to ? pair_up<std::string_view>(renaming, *from, *to) : !from && !to;
    };
    return matches_module(operation, wanted.module) &&
           bind_name(hooks_, wanted.hook_name(), operation.hook_name()) &&
           bind_name(contexts_, wanted.context_name(), operation.context_name());
  }

  bool bind_names(const Statement& statement, const Statement& wanted) {
    for (std::size_t i = 0; i < wanted.words.size(); ++i) {
      if (!wanted.syntax().slots[i].is_name() || wanted.words[i].empty()) continue;
      if (statement.words[i].empty()) return false;
      if (!pair_up<std::string_view>(hooks_, wanted.words[i], statement.words[i])) return false;
    }
    return true;
  }

  bool matches_module(const Operation& operation, ModuleId wanted) {
    const ModuleId module = operation.module;
    for (const auto& [from, to] : modules_) {
      if (from != wanted) continue;
      return operation.recursive() ? program_tree_.contains(module, to) : module == to;
    }
    // The shrinker makes a leaf linear unless its kind matters.
    const ModuleKind kind = pattern_.modules[wanted].kind;
    if (kind != ModuleKind::linear && kind != program_.modules[module].kind) return false;
    const auto related_alike = [&](const std::pair<ModuleId, ModuleId>& known) {
      const auto [from, to] = known;
      return pattern_tree_.contains(from, wanted) == program_tree_.contains(to, module) &&
             pattern_tree_.contains(wanted, from) == program_tree_.contains(module, to);
    };
    return std::ranges::all_of(modules_, related_alike) && pair_up(modules_, wanted, module);
  }

  const Program& program_;
  const Program& pattern_;
  ModuleTree program_tree_;
  ModuleTree pattern_tree_;
  std::vector<Item> items_;
  std::vector<Item> wanted_;
  Renaming<ModuleId> modules_;
  Renaming<std::string_view> hooks_;
  Renaming<std::string_view> contexts_;
  std::vector<std::size_t> positions_;
  std::size_t comparisons_ = 0;
};

}  // namespace

Containment look_for(const Program& pattern, const Program& program) {
  return Matcher(program, pattern).search();
}

Program avoid(Program program, std::span<const Program> patterns) {
  for (const Program& pattern : patterns) {
    while (!pattern.operations.empty()) {
      Matcher matcher(program, pattern);
      if (matcher.search() != Containment::present) break;
      program.erase(matcher.culprit());
    }
  }
  return program;
}

}  // namespace hookproof
