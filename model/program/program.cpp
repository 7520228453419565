#include "model/program/program.h"

#include <algorithm>
#include <utility>

#include "model/program/limits.h"

namespace hookproof {
namespace {

// An id holds the index in its low bits. Above them is a digit for each level, never zero.
constexpr unsigned index_bits = 18;
constexpr OperationId radix = limits::nested_operations + 1;
static_assert(limits::operations < (1U << index_bits));
static_assert(radix == 8 && index_bits + 3 * limits::nesting_levels < 32);

OperationId parent_id(OperationId id) {
  return static_cast<OperationId>(top_index(id)) | (id >> index_bits) / radix << index_bits;
}
std::size_t last_index(OperationId id) { return (id >> index_bits) % radix - 1; }

template <class MaybeConstProgram>
auto find_in(MaybeConstProgram& program, OperationId id) -> decltype(program.operations.data()) {
  if (id == top_index(id))
    return id < program.operations.size() ? &program.operations[id] : nullptr;
  auto* parent = find_in(program, parent_id(id));
  if (!parent || last_index(id) >= parent->nested.size()) return nullptr;
  return &parent->nested[last_index(id)].operation;
}

template <class Op>
auto* hook_name_in(Op& operation) {
  auto* add = std::get_if<Add>(&operation.action);
  auto* remove = std::get_if<Remove>(&operation.action);
  if (add) return &add->name;
  return remove ? &remove->name : nullptr;
}

template <class Op>
auto* context_name_in(Op& operation) {
  auto* context = std::get_if<Context>(&operation.action);
  return context && context->name ? &*context->name : nullptr;
}

template <class Op>
auto* second_in(Op& operation) {
  if (auto* add = std::get_if<Add>(&operation.action)) return &add->spec.second;
  if (auto* remove = std::get_if<Remove>(&operation.action)) return &remove->second;
  auto* list = std::get_if<List>(&operation.action);
  return list ? &list->second : nullptr;
}

std::optional<std::string> validate_modules(const std::vector<Module>& modules, Family family) {
  for (const Module& module : modules) {
    if (family == Family::autograd &&
        (module.kind != ModuleKind::linear || (module.parent && !module.tie))) {
      return "the autograd lines work on linear modules with no parent";
    }
    if (!is_network(module.kind) && module.kind != ModuleKind::linear &&
        module.kind != ModuleKind::sequential) {
      return "the stock-hook lines work on linear and sequential modules, or on a whole network";
    }
    if (family == Family::stock && !module.parent && &module != &modules.front()) {
      return "the stock-hook lines work on one root";
    }
  }
  return std::nullopt;
}

unsigned bit(Point point) { return 1U << static_cast<unsigned>(point); }

}  // namespace

int HookSpec::inward_calls() const {
  if (around == Around::skip) return 0;
  return around == Around::twice ? 2 : 1;
}

bool HookSpec::has(Point point) const {
  HookSpec with = *this;
  with.include(point);
  return with == *this;
}

void HookSpec::include(Point point) {
  pre = pre || point == Point::pre;
  post = post || point == Point::post;
  always = always || point == Point::unwind;
  if (point == Point::around && around == Around::none) around = Around::once;
}

bool HookSpec::throws_at(Point point) const { return (throws & bit(point)) != 0; }

void HookSpec::set_throw(Point point, bool on) {
  throws = static_cast<std::uint8_t>(on ? throws | bit(point) : throws & ~bit(point));
  if (on) include(point);
}

Operation::Operation(ModuleId target, Action what) : module(target), action(std::move(what)) {}

bool Operation::operator==(const Operation&) const = default;
const std::string* Operation::hook_name() const { return hook_name_in(*this); }
std::string* Operation::hook_name() { return hook_name_in(*this); }
const std::string* Operation::context_name() const { return context_name_in(*this); }
std::string* Operation::context_name() { return context_name_in(*this); }

std::string_view Operation::keyword() const {
  const auto* statement = as<Statement>();
  return statement ? statement->syntax().keyword : operation_keywords[action.index()];
}

Family Operation::family() const {
  const auto* statement = as<Statement>();
  return statement ? statement->syntax().family : Family::hooks;
}

bool Operation::names_module() const {
  const auto* statement = as<Statement>();
  return statement ? statement->syntax().names_module : action.index() < module_actions;
}

bool Operation::is_read_only() const {
  const auto* statement = as<Statement>();
  return statement ? statement->syntax().is_read_only : as<Call>() || as<List>() || as<Collect>();
}

bool Operation::recursive() const {
  if (const auto* remove = as<Remove>()) return remove->recurse;
  if (const auto* reset = as<Reset>()) return reset->recurse;
  return as<Context>() || as<Call>() || as<Reload>();
}

bool Operation::second() const {
  const bool* second = second_in(*this);
  return second && *second;
}

void Operation::set_second(bool second) {
  if (bool* flag = second_in(*this)) *flag = second;
}

Family Program::family() const {
  return operations.empty() ? Family::hooks : operations.front().family();
}

std::optional<std::string> validate(const Operation& operation, Family family,
                                  const std::vector<Module>& modules) {
  const auto name = [](Family of) {
    return std::string(family_names[static_cast<std::size_t>(of)]);
  };
  const auto keyword = [&] { return "'" + std::string(operation.keyword()) + "'"; };
  if (operation.family() != family) {
    return keyword() + " is one of the " + name(operation.family()) +
           " lines, and this program began with the " + name(family) + " ones";
  }
  if (modules.empty()) {
    if (family == Family::autograd || family == Family::compile) return std::nullopt;
    return "no module has been declared";
  }
  // The parser lets nothing else be declared beside a network.
  const bool network = is_network(modules.front().kind);
  if (family == Family::hooks && !network) return std::nullopt;
  if (family != Family::stock && network) return keyword() + " does not work on a whole network";
  if (family == Family::compile) return "the compile lines take no modules";
  const auto needs = operation.as<Statement>()->syntax().needs;
  if (needs == (network ? Syntax::Needs::tree : Syntax::Needs::network)) {
    return keyword() + (network ? " needs a tree of modules" : " needs a whole network");
  }
  return validate_modules(modules, family);
}

const Operation* Program::find(OperationId id) const { return find_in(*this, id); }
Operation* Program::find(OperationId id) { return find_in(*this, id); }

void Program::erase(OperationId id) {
  if (id == top_index(id)) {
    operations.erase(operations.begin() + id);
  } else {
    auto& nested = find(parent_id(id))->nested;
    nested.erase(nested.begin() + static_cast<std::ptrdiff_t>(last_index(id)));
  }
}

bool registers_hook(std::string_view keyword) {
  return keyword == "add" || keyword == "tap" || keyword == "hook" || keyword == "pack" ||
         keyword.starts_with("watch") || keyword.starts_with("enable");
}

OperationId nested_id(OperationId parent, std::size_t index) {
  const OperationId way = (parent >> index_bits) * radix + static_cast<OperationId>(index) + 1;
  return static_cast<OperationId>(top_index(parent)) | way << index_bits;
}

std::size_t top_index(OperationId id) { return id & ((1U << index_bits) - 1); }

std::string joined(std::span<const std::string_view> words) {
  std::string text;
  for (const auto word : words) text.append(text.empty() ? "" : ", ").append(word);
  return text;
}

}  // namespace hookproof
