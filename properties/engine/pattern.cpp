#include "properties/engine/pattern.h"

#include <algorithm>
#include <optional>
#include <string_view>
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

class Matcher {
 public:
  Matcher(const Program& program, const Program& pattern)
      : program_(program),
        pattern_(pattern),
        program_tree_(program.modules),
        pattern_tree_(pattern.modules) {}

  /// For each operation of the pattern, the index of its counterpart.
  std::optional<std::vector<std::size_t>> find() && {
    if (!extend(0)) return std::nullopt;
    return std::move(positions_);
  }

 private:
  bool extend(std::size_t from) {
    const std::size_t index = positions_.size();
    if (index == pattern_.operations.size()) return true;
    const std::size_t still_needed = pattern_.operations.size() - index;
    const auto sizes = std::array{modules_.size(), hooks_.size(), contexts_.size()};
    for (std::size_t at = from; at + still_needed <= program_.operations.size(); ++at) {
      if (++comparisons_ > comparisons_per_search) return false;
      bool exhausted = false;
      if (matches(program_.operations[at], pattern_.operations[index])) {
        // If this match commits later operations to nothing, no later match can do better.
        exhausted =
            modules_.size() == sizes[0] &&
            (hooks_.size() + contexts_.size() == sizes[1] + sizes[2] || !name_recurs(index));
        positions_.push_back(at);
        if (extend(at + 1)) return true;
        positions_.pop_back();
      }
      modules_.resize(sizes[0]);
      hooks_.resize(sizes[1]);
      contexts_.resize(sizes[2]);
      if (exhausted) break;
    }
    return false;
  }

  [[nodiscard]] bool name_recurs(std::size_t index) const {
    const auto same = [](const std::string* a, const std::string* b) { return a && b && *a == *b; };
    const Operation& first = pattern_.operations[index];
    return std::any_of(pattern_.operations.begin() + static_cast<std::ptrdiff_t>(index) + 1,
                       pattern_.operations.end(), [&](const Operation& later) {
                         return same(first.hook_name(), later.hook_name()) ||
                                same(first.context_name(), later.context_name());
                       });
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

bool contains(const Program& program, const Program& pattern) {
  return Matcher(program, pattern).find().has_value();
}

Program steer_around(Program program, std::span<const Program> patterns) {
  for (const Program& pattern : patterns) {
    if (pattern.operations.empty()) continue;
    while (const auto positions = Matcher(program, pattern).find()) {
      const auto index = static_cast<std::ptrdiff_t>((*positions)[culprit(pattern)]);
      program.operations.erase(program.operations.begin() + index);
    }
  }
  return program;
}

}  // namespace hookproof
