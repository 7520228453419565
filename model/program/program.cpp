#include "model/program/program.h"

#include "model/program/limits.h"

namespace hookproof {
namespace {

// An id holds the outermost operation's index in its low bits. Above them is one octal digit for
// each level of nesting, which is the index at that level plus one.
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

std::optional<std::string> validate_modules(const std::vector<Module>& modules, Family family) {
  for (const Module& module : modules) {
    if (family == Family::autograd &&
        (module.kind != ModuleKind::linear || (module.parent && !module.tie))) {
      return "the autograd lines work on linear modules with no parent";
    }
    if (module.kind != ModuleKind::linear && module.kind != ModuleKind::sequential)
      return "a network's tree has only linear and sequential modules";
    if (family == Family::network && !module.parent && &module != &modules.front())
      return "a network's tree has one root";
  }
  return std::nullopt;
}

}  // namespace

Family Program::family() const {
  return operations.empty() ? Family::hooks : operations.front().family();
}

std::optional<std::string> validate(const Operation& operation, const Program& program) {
  const Family family = program.family();
  const std::vector<Module>& modules = program.modules;
  const auto name = [](Family of) { return std::string(info_of(of).name); };
  if (operation.family() != family) {
    return "'" + std::string(operation.keyword()) + "' is one of the " + name(operation.family()) +
           " lines, and this program began with the " + name(family) + " ones";
  }
  if (family == Family::hooks && modules.empty()) return "no module has been declared";
  if (family == Family::hooks || modules.empty()) return std::nullopt;
  if (family == Family::compile) return "the compile lines take no modules";
  if (family == Family::network && program.network.empty())
    return "a network's program declares modules only after a 'network' line";
  if (family == Family::network && modules.size() > limits::tree_modules)
    return "over the limit of " + std::to_string(limits::tree_modules) + " modules in a tree";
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

OperationId nested_id(OperationId parent, std::size_t index) {
  const OperationId way = (parent >> index_bits) * radix + static_cast<OperationId>(index) + 1;
  return static_cast<OperationId>(top_index(parent)) | way << index_bits;
}

std::size_t top_index(OperationId id) { return id & ((1U << index_bits) - 1); }

}  // namespace hookproof
