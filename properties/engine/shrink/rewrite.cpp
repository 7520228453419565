#include "properties/engine/shrink/rewrite.h"

#include <algorithm>
#include <map>
#include <utility>

#include "model/program/names.h"

namespace hookproof {
namespace {

std::vector<HookSpec> simpler_specs(const HookSpec& spec) {
  std::vector<HookSpec> specs;
  const auto offer = [&](auto change) {
    HookSpec changed = spec;
    change(changed);
    if (changed != spec) specs.push_back(changed);
  };
  const bool wraps = spec.around != Around::none;
  offer([](HookSpec& s) { s = {.second = s.second}; });
  for (const Point point : throwing_points) offer([&](HookSpec& s) { s.set_throw(point, false); });
  std::for_each(flags.rbegin(), flags.rend(), [&](const Flag& flag) {
    if (flag.feature == Feature::post) offer([](HookSpec& s) { s.around = Around::none; });
    offer([&](HookSpec& s) { s.*flag.member = false; });
  });
  // If any callback shows the fault, the shrunk program should use pre.
  const auto move_callback = [&](Point from, Point to) {
    offer([&](HookSpec& s) {
      s.include(to);
      if (s.throws_at(from)) s.set_throw(to);
      s.set_throw(from, false);
      if (from == Point::post) s.post = false;
      if (from == Point::around) s.around = Around::none;
    });
  };
  if (wraps) move_callback(Point::around, Point::pre);
  if (spec.post) move_callback(Point::post, Point::pre);
  if (wraps) move_callback(Point::around, Point::post);
  if (wraps) offer([](HookSpec& s) { s.around = Around::once; });
  return specs;
}

/// Lines that can often stand in for one another, each with the plainest of its kind.
constexpr auto plainer_keywords =
    std::to_array<std::pair<std::string_view, std::string_view>>({{"mul", "sum"},
                                                                  {"apply", "sum"},
                                                                  {"apply", "mul"},
                                                                  {"watch-weight", "watch"},
                                                                  {"combine", "scale"},
                                                                  {"layer", "scale"},
                                                                  {"for", "if"},
                                                                  {"while", "if"},
                                                                  {"with", "if"},
                                                                  {"try", "if"},
                                                                  {"forward", "train"},
                                                                  {"train", "run"}});

/// Returns a statement with the other keyword, and with the words that the two have in common.
Statement with_keyword_of(const Statement& statement, std::string_view keyword) {
  Statement other(keyword, {}, statement.syntax().family == Family::network);
  for (const Slot& slot : other.syntax().slots) {
    if (statement.has(slot.name)) {
      other.set(slot.name, statement[slot.name]);
    } else if (slot.is_name() && slot.positional) {
      other.set(slot.name, nth_name(slot.letters, 0));
    }
  }
  return other;
}

std::vector<Statement> simpler_statements(const Statement& statement) {
  std::vector<Statement> simpler;
  for (const auto& [keyword, plainer] : plainer_keywords) {
    if (statement.is(keyword)) simpler.push_back(with_keyword_of(statement, plainer));
  }
  for (std::size_t i = 0; i < statement.words.size(); ++i) {
    const Slot& slot = statement.syntax().slots[i];
    if (slot.choices.empty() && !slot.positional) simpler.emplace_back(statement).words[i].clear();
    for (std::size_t name = 0; slot.is_name() && !statement.words[i].empty() && name < 3; ++name) {
      if (nth_name(slot.letters, name) == statement.words[i]) break;
      simpler.emplace_back(statement).words[i] = nth_name(slot.letters, name);
    }
    for (const auto choice : slot.choices) {
      if (choice == statement.words[i]) break;
      simpler.emplace_back(statement).words[i] = choice;
    }
  }
  return simpler;
}

/// Calls `visit(slot, name)` for each name in a statement.
template <class Visit>
void for_each_name(Program& program, const Visit& visit) {
  for (Operation& operation : program.operations) {
    auto* statement = operation.as<Statement>();
    for (std::size_t i = 0; statement && i < statement->words.size(); ++i) {
      const Slot& slot = statement->syntax().slots[i];
      if (slot.is_name() && !statement->words[i].empty()) visit(slot, statement->words[i]);
    }
  }
}

/// Returns false if the operation's own module is gone.
template <class NewId>
bool renumber(Operation& operation, const NewId& new_id) {
  for (Nested& nested : std::exchange(operation.nested, {})) {
    if (renumber(nested.operation, new_id)) operation.nested.push_back(std::move(nested));
  }
  if (!operation.names_module()) return true;
  const std::optional<ModuleId> id = new_id(operation.module);
  operation.module = id.value_or(0);
  return id.has_value();
}

bool is_well_formed(const Operation& operation, const std::vector<Module>& modules) {
  if (operation.names_module() ? modules[operation.module].shares.has_value()
                               : operation.module != 0) {
    return false;
  }
  const Add* add = operation.as<Add>();
  const auto lacks = [&](Point point) {
    return add->spec.throws_at(point) && !add->spec.has(point);
  };
  if (add && std::ranges::any_of(throwing_points, lacks)) return false;
  return std::ranges::all_of(operation.nested, [&](const Nested& nested) {
    const Operation& inner = nested.operation;
    const bool fits = nested.point == Point::scope
                          ? operation.as<Call>() && (inner.as<Add>() || inner.context_name())
                          : add && add->spec.has(nested.point);
    return fits && is_well_formed(inner, modules);
  });
}

/// Returns the line with a plainer keyword, or with an earlier choice for one option.
std::vector<Statement> plainer_lines(const Statement& line, const NetworkInfo& network) {
  std::vector<Statement> lines;
  if (line.is(NetworkLine::repeat) || line.is(NetworkLine::train) || line.is(NetworkLine::forward))
    lines.push_back(network_line("run", {line["call"]}));
  if (line.is(NetworkLine::cycle))
    lines.emplace_back(network_line("enable", {line["toggle"]})).set("options", line["options"]);
  if (!line.has("options")) return lines;
  for (const auto& [name, choices] : network.options_of(line)) {
    for (const std::string& choice : choices) {
      const std::string options =
          with_option(line["options"], name, choice == choices[0] ? "" : choice);
      if (options == line["options"]) break;
      lines.emplace_back(line).set("options", options);
    }
  }
  return lines;
}

/// Puts `word` in place of what the line at `first` has in that slot, in the lines before `end`.
Program with_word(Program program, std::size_t first, std::size_t end, const char* slot,
                  const std::string& word) {
  for (std::size_t i = end; i-- > first;) {
    Statement& line = *program.operations[i].as<Statement>();
    if (line[slot] == (*program.operations[first].as<Statement>())[slot]) line.set(slot, word);
  }
  return program;
}

}  // namespace

bool is_well_formed(const Program& program) {
  const auto& [modules, operations, earlier, network] = program;
  const auto is_bad_tie = [&](const Module& module) {
    return module.tie && module.shares &&
           (module.parent == module.shares ||
            program.modules[*module.shares].kind == ModuleKind::sequential);
  };
  return !(modules.empty() && operations.empty()) && std::ranges::none_of(modules, is_bad_tie) &&
         std::ranges::all_of(operations, [&](const Operation& op) {
           return !validate(op, program) && is_well_formed(op, program.modules);
         });
}

std::vector<OperationId> ids_in(const Program& program) {
  std::vector<OperationId> ids;
  for_each_operation(program, [&](const Operation&, OperationId id) { ids.push_back(id); });
  return ids;
}

Program without_operations(const Program& program, std::size_t first, std::size_t count) {
  Program shorter{program.modules, {}, program.earlier, program.network};
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    if (i < first || i - first >= count) shorter.operations.push_back(program.operations[i]);
  }
  return shorter;
}

Program without_modules(const Program& program, const std::vector<bool>& dropped,
                        std::optional<ModuleId> heir) {
  Program smaller{.modules = {}, .operations = {}, .network = program.network};
  // For a dropped module, the new id of its nearest remaining ancestor.
  std::vector<std::optional<ModuleId>> new_ids;
  for (ModuleId id = 0; id < program.modules.size(); ++id) {
    Module module = program.modules[id];
    if (module.parent) module.parent = new_ids[*module.parent];
    const bool orphaned = module.shares && (dropped[*module.shares] || !module.parent);
    const bool goes = dropped[id] || orphaned;
    if (module.shares) module.shares = new_ids[*module.shares];
    new_ids.push_back(goes ? module.parent : static_cast<ModuleId>(smaller.modules.size()));
    if (!goes) smaller.modules.push_back(std::move(module));
  }
  const auto new_id = [&](ModuleId id) {
    const auto target = dropped[id] ? heir : id;
    return target ? new_ids[*target] : std::nullopt;
  };
  for (Operation operation : program.operations) {
    if (renumber(operation, new_id)) smaller.operations.push_back(std::move(operation));
  }
  // Children that moved up may clash with their new siblings.
  return with_plain_module_names(std::move(smaller));
}

Program with_plain_module_names(Program program) {
  std::vector<std::size_t> children(program.modules.size());
  std::size_t roots = 0;
  for (Module& module : program.modules) {
    if (module.tie) continue;
    module.name =
        module.parent ? plain_child_name(children[*module.parent]++) : plain_root_name(roots++);
  }
  return program;
}

Program with_plain_operands(Program program) {
  std::map<std::string_view, std::map<std::string, std::string>> plain;
  for_each_name(program, [&](const Slot& slot, std::string& name) {
    auto& names = plain[slot.letters];
    name = names.try_emplace(name, nth_name(slot.letters, names.size())).first->second;
  });
  return program;
}

std::vector<Program> with_operands_merged(Program program) {
  std::vector<std::pair<std::string_view, std::string>> names;
  for_each_name(program, [&](const Slot& slot, const std::string& name) {
    const std::pair key(slot.letters, name);
    if (std::ranges::count(names, key) == 0) names.push_back(key);
  });
  std::vector<Program> merged;
  for (auto later = names.begin(); later != names.end(); ++later) {
    for (auto other = names.begin(); other != names.end(); ++other) {
      if (other == later || other->first != later->first) continue;
      for_each_name(merged.emplace_back(program), [&](const Slot& slot, std::string& name) {
        if (slot.letters == later->first && name == later->second) name = other->second;
      });
    }
  }
  return merged;
}

std::vector<Program> with_earlier_constants(const Program& program, const NetworkInfo& network) {
  std::vector<std::string> calls(network.calls.size());
  std::ranges::transform(network.calls, calls.begin(), &CallInfo::name);
  std::vector<Program> simpler;
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    const Statement& line = *program.operations[i].as<Statement>();
    for (const char* slot : {"call", "other", "module", "in"}) {
      const bool is_call = std::string_view(slot) == "call" || std::string_view(slot) == "other";
      for (const std::string& word : is_call ? calls : network.blocks) {
        if (!line.has(slot) || word == line[slot]) break;
        simpler.push_back(with_word(program, i, program.operations.size(), slot, word));
        simpler.push_back(with_word(program, i, i + 1, slot, word));
      }
    }
    for (const Statement& plainer : plainer_lines(line, network))
      simpler.emplace_back(program).operations[i] = {0, plainer};
  }
  return simpler;
}

Program hoisted(Program program, OperationId id, std::size_t position) {
  Operation operation = *program.find(id);
  program.erase(id);
  program.operations.insert(program.operations.begin() + static_cast<std::ptrdiff_t>(position),
                            std::move(operation));
  return program;
}

std::vector<Operation> simpler_operations(const Operation& operation) {
  std::vector<Operation> simpler;
  const auto offer = [&](Action action) {
    if (action == operation.action) return;
    simpler.emplace_back(operation).action = std::move(action);
    if (!simpler.back().names_module()) simpler.back().module = 0;
  };
  std::visit(Overloaded{
                 [&](const Add& add) {
                   for (const HookSpec& spec : simpler_specs(add.spec)) offer(Add{add.name, spec});
                 },
                 [&](const Remove& remove) { offer(Remove{remove.name, false, remove.second}); },
                 [&](const Statement& statement) {
                   for (Statement& plainer : simpler_statements(statement))
                     offer(std::move(plainer));
                 },
                 [&]<class Plain>(const Plain&) {
                   if (!operation.second()) offer(Plain{});
                 },
             },
             operation.action);
  for (std::size_t i = 0; operation.as<Add>() && i < operation.nested.size(); ++i) {
    const Point point = operation.nested[i].point;
    for (const Point plainer : {Point::pre, Point::post}) {
      if (point == Point::pre || point == plainer) break;
      simpler.emplace_back(operation).nested[i].point = plainer;
      simpler.back().as<Add>()->spec.include(plainer);
    }
  }
  return simpler;
}

}  // namespace hookproof
