#include "properties/engine/shrink/pass.h"

#include <map>
#include <tuple>
#include <unordered_set>

#include "model/program/names.h"
#include "model/program/tree.h"
#include "model/text/format.h"
#include "properties/engine/shrink/rewrite.h"

namespace hookproof {
namespace {

/// A pass that tries every pair of operations runs only on programs up to the first length. One
/// that tries each deletion together with every other change runs only up to the second.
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

using NewNames = std::map<std::string, std::string>;

Program renamed(Program program, NameKind kind, const NewNames& names) {
  for_each_operation(program, [&](Operation& operation, OperationId) {
    std::string* name = (operation.*kind.get)();
    if (const auto found = name ? names.find(*name) : names.end(); found != names.end()) {
      *name = found->second;
    }
  });
  return program;
}

template <class Change>
Program changed(Program program, const Change& change) {
  change(program);
  return program;
}

template <class Predicate>
Program without(Program program, const Predicate& is_dropped) {
  std::erase_if(program.operations, is_dropped);
  return program;
}

std::size_t length(const ShrinkState& s) { return s.best.operations.size(); }

Pass drop_runs(ShrinkState& s) {
  for (Runs runs; runs.next(length(s));)
    co_yield without_operations(s.best, runs.first, runs.end - runs.first);
}

/// A run on a real model may take seconds, so these few large steps come first.
Pass drop_network_lines(ShrinkState& s) {
  if (!s.network) co_return;
  const auto only_last_of = [&](const auto& is_dropped) {
    Program shorter = without(without_operations(s.best, length(s) - 1, 1), is_dropped);
    shorter.operations.push_back(s.best.operations.back());
    return shorter;
  };
  if (length(s) > 1) co_yield only_last_of([](const Operation& op) { return op.is_read_only(); });
  co_yield without(s.best, [](const Operation& op) { return op.as<Statement>()->has("hook"); });
  for (const ToggleInfo& toggle : s.network->toggles) {
    co_yield without(s.best, [&](const Operation& op) {
      return (*op.as<Statement>())["toggle"] == toggle.name;
    });
  }
}

Pass drop_all_nested(ShrinkState& s) {
  Program flat = s.best;
  for (Operation& operation : flat.operations) operation.nested.clear();
  co_yield flat;
}

/// Goes from the back, which leaves the earlier ids as they are.
Pass drop_nested(ShrinkState& s) {
  auto ids = ids_in(s.best);
  std::ranges::reverse(ids);
  for (const OperationId id : ids) {
    if (id != top_index(id)) co_yield changed(s.best, [&](Program& p) { p.erase(id); });
  }
}

/// Gives a nested operation a line of its own, at each position after its parent.
Pass hoist_nested(ShrinkState& s) {
  for (const OperationId id : ids_in(s.best)) {
    if (id == top_index(id) || length(s) > quadratic_limit) continue;
    for (std::size_t position = top_index(id); position <= length(s); ++position) {
      if (co_yield hoisted(s.best, id, position)) co_return;
    }
  }
}

Pass drop_by_kind(ShrinkState& s) {
  for (std::size_t kind = 0; kind < action_infos.size(); ++kind) {
    co_yield without(s.best, [&](const Operation& op) { return op.action.index() == kind; });
  }
}

/// Drops whole hooks, each with its removal.
Pass drop_by_name(ShrinkState& s) {
  std::vector<std::string> names = names_in(s.best, name_kinds[0]);
  for (Runs runs; runs.next(names.size());) {
    const auto from = names.begin() + static_cast<std::ptrdiff_t>(runs.first);
    const auto to = names.begin() + static_cast<std::ptrdiff_t>(runs.end);
    const auto is_named = [&](const Operation& op) {
      return op.hook_name() && std::find(from, to, *op.hook_name()) != to;
    };
    if (co_yield without(s.best, is_named)) names.erase(from, to);
  }
}

Pass drop_pairs(ShrinkState& s) {
  for (std::size_t first = 0; first < length(s); ++first) {
    const std::size_t reach = length(s) <= quadratic_limit ? length(s) : 2;
    for (std::size_t second = first + 1; second < std::min(length(s), first + reach); ++second) {
      co_yield without_operations(without_operations(s.best, second, 1), first, 1);
    }
  }
}

Pass drop_unused_modules(ShrinkState& s) {
  s.is_cosmetic = true;
  co_yield with_plain_module_names(s.best);
  std::vector<bool> unused(s.best.modules.size(), true);
  for_each_operation(s.best, [&](const Operation& operation, OperationId) {
    if (operation.names_module()) unused[operation.module] = false;
  });
  co_yield without_modules(s.best, unused, std::nullopt);
}

/// Drops modules together with their operations. Their children move up.
Pass drop_modules(ShrinkState& s) {
  for (Runs runs; runs.next(s.best.modules.size());) {
    std::vector<bool> dropped(s.best.modules.size());
    for (std::size_t id = runs.first; id < std::min(runs.end, dropped.size()); ++id)
      dropped[id] = true;
    co_yield without_modules(s.best, dropped, std::nullopt);
  }
}

/// Drops one module and hands its operations to its parent, or to another module.
Pass merge_modules(ShrinkState& s) {
  for (ModuleId id = 0; id < s.best.modules.size();) {
    std::vector<bool> dropped(s.best.modules.size());
    dropped[id] = true;
    std::vector<std::optional<ModuleId>> heirs(1, s.best.modules[id].parent);
    const ModuleTree tree(s.best.modules);
    if (!tree.children(id).empty()) heirs.emplace_back(tree.children(id).front());
    for (ModuleId other = 0; dropped.size() <= cubic_limit && other < dropped.size(); ++other) {
      if (other != id) heirs.emplace_back(other);
    }
    bool merged = false;
    for (auto heir = heirs.begin(); heir != heirs.end() && !merged; ++heir) {
      merged = co_yield without_modules(s.best, dropped, *heir);
    }
    if (!merged) ++id;
  }
}

/// Makes a leaf linear.
Pass simplify_kinds(ShrinkState& s) {
  const ModuleTree tree(s.best.modules);
  for (ModuleId id = 0; id < s.best.modules.size(); ++id) {
    if (!tree.children(id).empty()) continue;
    co_yield changed(s.best, [&](Program& p) { p.modules[id].kind = ModuleKind::linear; });
  }
}

/// Simplifies all hooks at once, which spares a long chain one run for each flag.
Pass simplify_all_flags(ShrinkState& s) {
  for (int flags_kept = 0; flags_kept < 3; ++flags_kept) {
    Program plain = s.best;
    for (Operation& operation : plain.operations) {
      if (auto* add = operation.as<Add>()) {
        add->spec = {.pre = flags_kept > 0 && add->spec.has_callback(),
                     .state = flags_kept > 1 && add->spec.state,
                     .second = add->spec.second};
      }
    }
    co_yield plain;
  }
}

Pass simplify_operations(ShrinkState& s) {
  for (const OperationId id : ids_in(s.best)) {
    for (bool gained = true; std::exchange(gained, false);) {
      for (const Operation& simpler : simpler_operations(*s.best.find(id))) {
        gained = co_yield changed(s.best, [&](Program& p) { *p.find(id) = simpler; });
        if (gained) break;
      }
    }
  }
}

Pass simplify_names(ShrinkState& s) {
  s.is_cosmetic = true;
  co_yield with_plain_operands(s.best);
  for (const NameKind kind : name_kinds) {
    const auto names = names_in(s.best, kind);
    NewNames plain;
    for (std::size_t i = 0; i < names.size(); ++i) plain[names[i]] = kind.plain(i);
    s.is_cosmetic = true;
    const bool all_renamed = co_yield renamed(s.best, kind, plain);
    // The fault may depend on some of the names, so try them one at a time.
    for (auto name = plain.begin(); name != plain.end() && !all_renamed; ++name) {
      if (name->first != name->second)
        co_yield renamed(s.best, kind, NewNames(name, std::next(name)));
    }
    // Giving two hooks one name may make a removal unnecessary.
    const auto left = names_in(s.best, kind);
    for (std::size_t i = 1; length(s) <= cubic_limit && i < left.size(); ++i) {
      for (std::size_t j = 0; j < i; ++j) {
        const Program merged = renamed(s.best, kind, {{left[i], left[j]}});
        for (std::size_t k = 0; k < merged.operations.size(); ++k) {
          if (co_yield without_operations(merged, k, 1)) co_return;
        }
      }
    }
  }
}

Pass simplify_constants(ShrinkState& s) {
  for (bool gained = s.network != nullptr; std::exchange(gained, false);) {
    for (const Program& simpler : with_earlier_constants(s.best, *s.network)) {
      gained = co_yield simpler;
      if (gained) break;
    }
  }
}

/// Moves operations to modules near the root, which may leave a module unused.
Pass move_operations(ShrinkState& s) {
  if (length(s) > quadratic_limit) co_return;
  for (const OperationId id : ids_in(s.best)) {
    for (ModuleId to = 0; to < std::min<ModuleId>(s.best.find(id)->module, 4); ++to) {
      co_yield changed(s.best, [&](Program& p) { p.find(id)->module = to; });
    }
  }
}

/// Brings operations whose order does not matter into one order.
Pass sort_operations(ShrinkState& s) {
  const auto rank = [&](std::size_t index) {
    const Operation& op = s.best.operations[index];
    std::size_t words =
        op.as<Add>() ? format_operation(s.best.modules, op).size() - op.hook_name()->size() : 0;
    if (const ToggleInfo* toggle =
            s.network ? s.network->toggle((*op.as<Statement>())["toggle"]) : nullptr)
      words = static_cast<std::size_t>(toggle - s.network->toggles.data());
    return std::tuple(op.action.index(), op.as<Statement>() ? op.as<Statement>()->index : 0,
                      op.module, words);
  };
  for (std::size_t i = 1; length(s) <= quadratic_limit && i < length(s); ++i) {
    for (std::size_t j = i; j > 0 && rank(j) < rank(j - 1); --j) {
      const auto swap = [&](Program& p) { std::swap(p.operations[j], p.operations[j - 1]); };
      const bool swapped = co_yield changed(s.best, swap);
      if (!swapped) break;
    }
  }
}

/// Leaves a local minimum by dropping one operation while another takes over its module or its
/// action.
Pass drop_and_change(ShrinkState& s) {
  if (s.network) co_return;  // Its lines name no declared module, and each run may be slow.
  for (std::size_t gone = 0; length(s) <= cubic_limit && gone < length(s); ++gone) {
    const Operation dropped = s.best.operations[gone];
    const Program shorter = without_operations(s.best, gone, 1);
    for (std::size_t i = 0; i < shorter.operations.size(); ++i) {
      std::array both{shorter.operations[i], dropped};
      std::swap(both[0].module, both[1].module);
      for (const Operation& other : both) {
        const auto replace = [&](Program& p) { p.operations[i] = other; };
        if (co_yield changed(shorter, replace)) co_return;
      }
    }
  }
}

/// Drops a statement that only passes a value on, by giving its input and its result one name.
Pass drop_and_merge(ShrinkState& s) {
  for (std::size_t gone = 0; length(s) <= quadratic_limit && gone < length(s); ++gone) {
    if (!s.best.operations[gone].as<Statement>()) co_return;
    for (const Program& merged : with_operands_merged(s.best)) {
      if (merged.operations[gone] == s.best.operations[gone]) continue;
      if (co_yield without_operations(merged, gone, 1)) co_return;
    }
  }
}

/// Makes programs that differ only in which tensors they use end up as one.
Pass merge_operands(ShrinkState& s) {
  if (length(s) > quadratic_limit) co_return;
  for (const Program& merged : with_operands_merged(s.best)) {
    if (co_yield with_plain_operands(merged)) co_return;
  }
}

Pass canonicalize(ShrinkState& s) {
  if (length(s) > cubic_limit) co_return;
  for (const Program& candidate : canonical_forms(s.best)) {
    if (co_yield candidate) co_return;
  }
}

}  // namespace

const std::vector<PassGroup>& pass_groups() {
  static const std::vector<PassGroup> groups{
      {drop_network_lines, drop_all_nested, drop_unused_modules, drop_by_kind, drop_modules,
       simplify_all_flags, drop_by_name, drop_runs, drop_nested, merge_modules, simplify_operations,
       simplify_kinds, simplify_names, simplify_constants},
      {hoist_nested, move_operations, sort_operations},
      {drop_pairs, drop_and_change, drop_and_merge, merge_operands, canonicalize}};
  return groups;
}

}  // namespace hookproof
