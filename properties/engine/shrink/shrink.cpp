#include "properties/engine/shrink/shrink.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "model/text/format.h"
#include "model/program/tree.h"
#include "model/program/names.h"
#include "properties/engine/shrink/canonicalize.h"
#include "properties/engine/shrink/rewrite.h"

namespace hookproof {
namespace {

/// Passes that try every pair run only on programs up to this long, and those that try a
/// deletion with every other change on programs up to the second figure.
constexpr std::size_t quadratic_limit = 24;
constexpr std::size_t cubic_limit = 8;

/// Hook names and context names shrink alike.
struct NameKind {
  std::string* (Operation::*get)();
  std::string (*plain)(std::size_t);
};
constexpr std::array<NameKind, 2> name_kinds{
    {{&Operation::hook_name, plain_hook_name}, {&Operation::context_name, plain_context_name}}};

std::vector<std::string> names_in(Program program, NameKind kind) {
  std::vector<std::string> names;
  std::unordered_set<std::string> seen;
  for_each_operation(program, [&](Operation& operation, OperationId) {
    const std::string* name = (operation.*kind.get)();
    if (name && seen.insert(*name).second) names.push_back(*name);
  });
  return names;
}

Program renamed(Program program, NameKind kind, const std::map<std::string, std::string>& names) {
  for_each_operation(program, [&](Operation& operation, OperationId) {
    std::string* name = (operation.*kind.get)();
    if (const auto found = name ? names.find(*name) : names.end(); found != names.end()) {
      *name = found->second;
    }
  });
  return program;
}

class Shrinker {
 public:
  Shrinker(Program program, const std::function<bool(const Program&)>& fails)
      : best_(std::move(program)), fails_(fails) {
    is_new(best_);
  }

  Program finish() && {
    // The costly passes wait until the cheap ones have done what they can.
    while (
        gains_from({&Shrinker::drop_all_nested, &Shrinker::drop_unused_modules,
                    &Shrinker::drop_by_kind, &Shrinker::drop_modules, &Shrinker::simplify_all_flags,
                    &Shrinker::drop_by_name, &Shrinker::drop_runs, &Shrinker::drop_nested,
                    &Shrinker::merge_modules, &Shrinker::simplify_operations,
                    &Shrinker::simplify_kinds, &Shrinker::simplify_names}) ||
        gains_from(
            {&Shrinker::hoist_nested, &Shrinker::move_operations, &Shrinker::sort_operations}) ||
        gains_from({&Shrinker::drop_pairs, &Shrinker::drop_and_change, &Shrinker::drop_and_merge,
                    &Shrinker::merge_operands, &Shrinker::reword})) {
    }
    return std::move(best_);
  }

 private:
  [[nodiscard]] std::size_t length() const { return best_.operations.size(); }

  bool gains_from(std::initializer_list<void (Shrinker::*)()> passes) {
    const std::size_t before = gains_;
    for (const auto pass : passes) (this->*pass)();
    return gains_ > before;
  }

  /// No program is run or accepted twice, which saves time and rules out cycles.
  bool is_new(const Program& program) {
    return tried_.insert(std::hash<std::string>{}(format(program))).second;
  }

  bool attempt(Program candidate) {
    if (!is_well_formed(candidate) || !is_new(candidate) || !fails_(candidate)) return false;
    best_ = std::move(candidate);
    ++gains_;
    return true;
  }

  /// For a change that is unlikely to allow another, and so is not worth a further round.
  bool attempt_cosmetic(Program candidate) {
    const std::size_t before = gains_;
    attempt(std::move(candidate));
    return std::exchange(gains_, before) > before;
  }

  template <class Change>
  bool attempt_change(Change change) {
    Program candidate = best_;
    change(candidate);
    return attempt(std::move(candidate));
  }

  void drop_runs() {
    for_each_run([&] { return length(); },
                 [&](std::size_t first, std::size_t end) {
                   attempt(without_operations(best_, first, end - first));
                 });
  }

  void drop_all_nested() {
    attempt_change([](Program& p) {
      for (Operation& operation : p.operations) operation.nested.clear();
    });
  }

  /// From the back, which leaves the earlier ids as they are.
  void drop_nested() {
    const auto all = ids_in(best_);
    std::for_each(all.rbegin(), all.rend(), [&](OperationId id) {
      if (id != top_index(id)) attempt_change([&](Program& p) { p.erase(id); });
    });
  }

  /// An operation that need not be nested gets a line of its own, wherever that works.
  void hoist_nested() {
    for (const OperationId id : ids_in(best_)) {
      if (id == top_index(id) || length() > quadratic_limit) continue;
      for (std::size_t position = top_index(id); position <= length(); ++position) {
        if (attempt(hoisted(best_, id, position))) return;
      }
    }
  }

  void drop_by_kind() {
    for (std::size_t kind = 0; kind < operation_keywords.size(); ++kind) {
      attempt_change([&](Program& p) {
        std::erase_if(p.operations, [&](const Operation& op) { return op.action.index() == kind; });
      });
    }
  }

  /// Whole hooks, each with its removal.
  void drop_by_name() {
    std::vector<std::string> names = names_in(best_, name_kinds[0]);
    for_each_run([&] { return names.size(); },
                 [&](std::size_t first, std::size_t end) {
                   const auto from = names.begin() + static_cast<std::ptrdiff_t>(first);
                   const auto to = names.begin() + static_cast<std::ptrdiff_t>(end);
                   const auto named = [&](const Operation& op) {
                     return op.hook_name() && std::find(from, to, *op.hook_name()) != to;
                   };
                   if (attempt_change([&](Program& p) { std::erase_if(p.operations, named); })) {
                     names.erase(from, to);
                   }
                 });
  }

  void drop_pairs() {
    for (std::size_t first = 0; first < length(); ++first) {
      const std::size_t reach = length() <= quadratic_limit ? length() : 2;
      for (std::size_t second = first + 1; second < std::min(length(), first + reach); ++second) {
        attempt(without_operations(without_operations(best_, second, 1), first, 1));
      }
    }
  }

  void drop_unused_modules() {
    attempt_cosmetic(with_plain_module_names(best_));
    std::vector<bool> unused(best_.modules.size(), true);
    for_each_operation(best_, [&](const Operation& operation, OperationId) {
      if (operation.names_module()) unused[operation.module] = false;
    });
    attempt(without_modules(best_, unused, std::nullopt));
  }

  /// Modules with their operations. Their children move up.
  void drop_modules() {
    for_each_run([&] { return best_.modules.size(); },
                 [&](std::size_t first, std::size_t end) {
                   std::vector<bool> dropped(best_.modules.size());
                   for (std::size_t id = first; id < end; ++id) dropped[id] = true;
                   attempt(without_modules(best_, dropped, std::nullopt));
                 });
  }

  /// Drops one module and hands its operations to its parent, or to another module.
  void merge_modules() {
    for (ModuleId id = 0; id < best_.modules.size();) {
      std::vector<bool> dropped(best_.modules.size());
      dropped[id] = true;
      std::vector<std::optional<ModuleId>> heirs{best_.modules[id].parent};
      const ModuleTree tree(best_.modules);
      if (!tree.children(id).empty()) heirs.emplace_back(tree.children(id).front());
      for (ModuleId other = 0; dropped.size() <= cubic_limit && other < dropped.size(); ++other) {
        if (other != id) heirs.emplace_back(other);
      }
      const auto merge = [&](auto heir) { return attempt(without_modules(best_, dropped, heir)); };
      if (std::none_of(heirs.begin(), heirs.end(), merge)) ++id;
    }
  }

  void simplify_kinds() {
    const ModuleTree tree(best_.modules);
    for (ModuleId id = 0; id < best_.modules.size(); ++id) {
      if (!tree.children(id).empty() || best_.modules[id].kind == ModuleKind::linear) continue;
      // A network gives way to an earlier one.
      const auto own = static_cast<std::size_t>(best_.modules[id].kind);
      for (std::size_t kind = own < layer_kinds ? 0 : layer_kinds; kind < own; ++kind) {
        const auto change = [&](Program& p) { p.modules[id].kind = static_cast<ModuleKind>(kind); };
        if (attempt_change(change) || kind == 0) break;
      }
    }
  }

  /// All hooks at once, which spares a long chain a run for each flag.
  void simplify_all_flags() {
    for (const HookSpec kept : {HookSpec{}, HookSpec{.pre = true}, HookSpec{.pre = true, .state = true}}) {
      attempt_change([&](Program& p) {
        for (Operation& operation : p.operations) {
          if (auto* add = operation.as<Add>()) {
            add->spec = {.pre = kept.pre && add->spec.has_callback(),
                          .state = kept.state && add->spec.state,
                          .second = add->spec.second};
          }
        }
      });
    }
  }

  void simplify_operations() {
    for (const OperationId id : ids_in(best_)) {
      const auto use = [&](const Operation& operation) {
        return attempt_change([&](Program& p) { *p.find(id) = operation; });
      };
      for (bool gained = true; gained;) {
        const auto simpler = simpler_operations(*best_.find(id));
        gained = std::any_of(simpler.begin(), simpler.end(), use);
      }
    }
  }

  void simplify_names() {
    attempt_cosmetic(with_plain_operands(best_));
    for (const NameKind kind : name_kinds) {
      const auto names = names_in(best_, kind);
      std::map<std::string, std::string> plain;
      for (std::size_t i = 0; i < names.size(); ++i) plain[names[i]] = kind.plain(i);
      const bool all_plain = std::all_of(
          plain.begin(), plain.end(), [](const auto& pair) { return pair.first == pair.second; });
      // The fault may depend on some of the names.
      if (!all_plain && !attempt_cosmetic(renamed(best_, kind, plain))) {
        for (const auto& pair : plain) attempt(renamed(best_, kind, {pair}));
      }
      // Making two hooks' names one may let a removal go.
      const auto left = names_in(best_, kind);
      for (std::size_t i = 1; length() <= cubic_limit && i < left.size(); ++i) {
        for (std::size_t j = 0; j < i; ++j) {
          const Program merged = renamed(best_, kind, {{left[i], left[j]}});
          for (std::size_t k = 0; k < merged.operations.size(); ++k) {
            if (attempt(without_operations(merged, k, 1))) return;
          }
        }
      }
    }
  }

  /// Towards the root, which may leave a module unused.
  void move_operations() {
    if (length() > quadratic_limit) return;
    for (const OperationId id : ids_in(best_)) {
      for (ModuleId to = 0; to < std::min<ModuleId>(best_.find(id)->module, 4); ++to) {
        attempt_change([&](Program& p) { p.find(id)->module = to; });
      }
    }
  }

  /// Operations whose order does not matter end up in one order.
  void sort_operations() {
    const auto rank = [&](const Operation& op) {
      const std::size_t words =
          op.as<Add>() ? format_operation(best_.modules, op).size() - op.hook_name()->size() : 0;
      return std::tuple(op.action.index(), op.as<Statement>() ? op.as<Statement>()->index : 0,
                        op.module, words);
    };
    for (std::size_t i = 1; length() <= quadratic_limit && i < length(); ++i) {
      for (std::size_t j = i; j > 0 && rank(best_.operations[j]) < rank(best_.operations[j - 1]);
           --j) {
        if (!attempt_change([&](Program& p) { std::swap(p.operations[j], p.operations[j - 1]); })) {
          break;
        }
      }
    }
  }

  /// Leaves a local minimum by dropping one operation while another takes over its module or
  /// what it does.
  void drop_and_change() {
    for (std::size_t gone = 0; length() <= cubic_limit && gone < length(); ++gone) {
      const Operation dropped = best_.operations[gone];
      const Program shorter = without_operations(best_, gone, 1);
      for (std::size_t i = 0; i < shorter.operations.size(); ++i) {
        std::array both{shorter.operations[i], dropped};
        std::swap(both[0].module, both[1].module);
        for (const Operation& changed : both) {
          Program candidate = shorter;
          candidate.operations[i] = changed;
          if (attempt(std::move(candidate))) return;
        }
      }
    }
  }

  /// Drops a statement that only passes a value on, by giving what goes in and out one name.
  void drop_and_merge() {
    for (std::size_t gone = 0; length() <= quadratic_limit && gone < length(); ++gone) {
      if (!best_.operations[gone].as<Statement>()) return;
      for (Program& merged : with_operands_merged(best_)) {
        if (merged.operations[gone] == best_.operations[gone]) continue;
        if (attempt(without_operations(merged, gone, 1))) return;
      }
    }
  }

  /// So that programs which differ only in which tensors they use end as one.
  void merge_operands() {
    if (length() > quadratic_limit) return;
    for (Program& merged : with_operands_merged(best_)) {
      if (attempt(with_plain_operands(std::move(merged)))) return;
    }
  }

  void reword() {
    if (length() > cubic_limit) return;
    for (Program& candidate : canonical_forms(best_)) {
      if (attempt(std::move(candidate))) return;
    }
  }

  Program best_;
  const std::function<bool(const Program&)>& fails_;
  std::unordered_set<std::size_t> tried_;
  std::size_t gains_ = 0;
};

}  // namespace

Program shrink(Program program, const std::function<bool(const Program&)>& fails) {
  return Shrinker(std::move(program), fails).finish();
}

}  // namespace hookproof
