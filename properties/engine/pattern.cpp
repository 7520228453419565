#include "properties/engine/pattern.h"

#include <algorithm>
#include <optional>
#include <set>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace hookproof {
namespace {

constexpr std::size_t comparisons_per_search = 200'000;

/// A one-to-one renaming from the pattern to the program, built up and undone like a stack.
template <class T>
using Renaming = std::vector<std::pair<T, T>>;

template <class T>
bool bind(Renaming<T>& renaming, T from, T to) {
  for (const auto& [known_from, known_to] : renaming) {
    if (known_from == from || known_to == to) return known_from == from && known_to == to;
  }
  renaming.emplace_back(from, to);
  return true;
}

bool has_flags(const Shape& shape, const Shape& wanted) {
  const bool around = wanted.around == Around::none || wanted.around == shape.around ||
                      (wanted.around == Around::once && shape.around != Around::none);
  return around && (shape.pre || !wanted.pre) && (shape.post || !wanted.post) &&
         (shape.state || !wanted.state);
}

/// For each operation, the index of the next one with the same hook name, or the program's length.
std::vector<std::size_t> next_namesakes(const Program& program) {
  const std::size_t length = program.operations.size();
  std::vector<std::size_t> next(length, length);
  std::unordered_map<std::string_view, std::size_t> last;
  for (std::size_t i = 0; i < length; ++i) {
    const std::string* name = program.operations[i].hook_name();
    if (!name) continue;
    const auto [earlier, is_first] = last.try_emplace(*name, i);
    if (!is_first) next[std::exchange(earlier->second, i)] = i;
  }
  return next;
}

class Matcher {
 public:
  Matcher(const Program& program, const Program& pattern)
      : program_(program),
        pattern_(pattern),
        program_tree_(program.modules),
        pattern_tree_(pattern.modules),
        program_next_(next_namesakes(program)),
        pattern_next_(next_namesakes(pattern)) {}

  Containment search() {
    if (extend(0)) return Containment::present;
    return comparisons_ > comparisons_per_search ? Containment::undecided : Containment::absent;
  }

  /// After a match, the index of each pattern operation's counterpart.
  [[nodiscard]] const std::vector<std::size_t>& positions() const { return positions_; }

 private:
  /// What a match commits later operations to: a module, and a name if the pattern uses it again.
  using Commitment = std::pair<std::optional<ModuleId>, std::string_view>;

  bool extend(std::size_t from) {
    const std::size_t index = positions_.size();
    if (index == pattern_.operations.size()) return true;
    const std::size_t still_needed = pattern_.operations.size() - index;
    const auto sizes = std::array{modules_.size(), hooks_.size(), contexts_.size()};
    // Of the matches that commit to the same things, the earliest leaves the most room.
    std::set<Commitment> tried;
    for (std::size_t at = from; at + still_needed <= program_.operations.size(); ++at) {
      if (++comparisons_ > comparisons_per_search) return false;
      bool exhausted = false;
      if (matches(program_.operations[at], pattern_.operations[index]) && recurs_alike(at, index)) {
        Commitment commitment;
        if (modules_.size() > sizes[0]) commitment.first = modules_.back().second;
        if (contexts_.size() > sizes[2]) commitment.second = contexts_.back().second;
        if (hooks_.size() > sizes[1] && pattern_next_[index] < pattern_next_.size()) {
          commitment.second = hooks_.back().second;
        }
        exhausted = commitment == Commitment{};
        positions_.push_back(at);
        if (tried.insert(commitment).second && extend(at + 1)) return true;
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
    while ((index = pattern_next_[index]) < pattern_next_.size()) {
      const std::size_t kind = pattern_.operations[index].action.index();
      do {
        at = program_next_[at];
        if (at == program_next_.size()) return false;
      } while (program_.operations[at].action.index() != kind);
    }
    return true;
  }

  bool matches(const Operation& operation, const Operation& wanted) {
    if (operation.action.index() != wanted.action.index()) return false;
    if (wanted.recursive() && !operation.recursive()) return false;
    if (wanted.as<Add>() && !has_flags(operation.as<Add>()->shape, wanted.as<Add>()->shape)) {
      return false;
    }
    const auto bind_name = [](auto& renaming, const std::string* from, const std::string* to) {
      return from && to ? bind<std::string_view>(renaming, *from, *to) : !from && !to;
    };
    return matches_module(operation, wanted.module) &&
           bind_name(hooks_, wanted.hook_name(), operation.hook_name()) &&
           bind_name(contexts_, wanted.context_name(), operation.context_name());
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
    return std::all_of(modules_.begin(), modules_.end(), related_alike) &&
           bind(modules_, wanted, module);
  }

  const Program& program_;
  const Program& pattern_;
  ModuleTree program_tree_;
  ModuleTree pattern_tree_;
  std::vector<std::size_t> program_next_;
  std::vector<std::size_t> pattern_next_;
  Renaming<ModuleId> modules_;
  Renaming<std::string_view> hooks_;
  Renaming<std::string_view> contexts_;
  std::vector<std::size_t> positions_;
  std::size_t comparisons_ = 0;
};

/// The index of the pattern's last edit, or of its last operation if it only looks.
std::size_t culprit(const Program& pattern) {
  for (std::size_t i = pattern.operations.size(); i-- > 0;) {
    if (!pattern.operations[i].as<Call>() && !pattern.operations[i].as<List>()) return i;
  }
  return pattern.operations.size() - 1;
}

}  // namespace

Containment look_for(const Program& pattern, const Program& program) {
  return Matcher(program, pattern).search();
}

Program steer_around(Program program, std::span<const Program> patterns) {
  for (const Program& pattern : patterns) {
    while (!pattern.operations.empty()) {
      Matcher matcher(program, pattern);
      if (matcher.search() != Containment::present) break;
      const auto index = static_cast<std::ptrdiff_t>(matcher.positions()[culprit(pattern)]);
      program.operations.erase(program.operations.begin() + index);
    }
  }
  return program;
}

}  // namespace hookproof
