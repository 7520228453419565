#include "properties/engine/rewrite.h"

#include <utility>

#include "properties/engine/names.h"

namespace hookproof {
namespace {

std::vector<Shape> simpler_shapes(const Shape& shape) {
  std::vector<Shape> shapes;
  const auto offer = [&](auto change) {
    Shape changed = shape;
    change(changed);
    if (changed != shape) shapes.push_back(changed);
  };
  const bool wraps = shape.around != Around::none;
  offer([](Shape& s) { s = {}; });
  offer([](Shape& s) { s.state = false; });
  offer([](Shape& s) { s.around = Around::none; });
  offer([](Shape& s) { s.post = false; });
  offer([](Shape& s) { s.pre = false; });
  // Where any callback will do, pre stands for all of them.
  if (wraps || shape.post) offer([](Shape& s) { s = {true, Around::none, false, s.state}; });
  if (wraps) offer([](Shape& s) { s = {s.pre, Around::none, true, s.state}; });
  if (wraps) offer([](Shape& s) { s.around = Around::once; });
  return shapes;
}

}  // namespace

Program without_operations(const Program& program, std::size_t first, std::size_t count) {
  Program shorter{program.modules, {}};
  for (std::size_t i = 0; i < program.operations.size(); ++i) {
    if (i < first || i - first >= count) shorter.operations.push_back(program.operations[i]);
  }
  return shorter;
}

Program without_modules(const Program& program, const std::vector<bool>& dropped,
                        std::optional<ModuleId> heir) {
  Program smaller;
  // For a dropped module, the new id of its nearest remaining ancestor.
  std::vector<std::optional<ModuleId>> new_ids;
  for (ModuleId id = 0; id < program.modules.size(); ++id) {
    Module module = program.modules[id];
    if (module.parent) module.parent = new_ids[*module.parent];
    new_ids.push_back(dropped[id] ? module.parent : static_cast<ModuleId>(smaller.modules.size()));
    if (!dropped[id]) smaller.modules.push_back(std::move(module));
  }
  for (const Operation& operation : program.operations) {
    const auto target = dropped[operation.module] ? heir : operation.module;
    if (!target) continue;
    if (const auto id = new_ids[*target]) smaller.operations.push_back({*id, operation.action});
  }
  // Children that moved up may clash with their new siblings.
  return with_plain_module_names(std::move(smaller));
}

Program with_plain_module_names(Program program) {
  std::vector<std::size_t> children(program.modules.size());
  std::size_t roots = 0;
  for (Module& module : program.modules) {
    module.name =
        module.parent ? plain_child_name(children[*module.parent]++) : plain_root_name(roots++);
  }
  return program;
}

std::vector<Operation> simpler_operations(const Operation& operation) {
  std::vector<Operation> simpler;
  const auto offer = [&](Action action) {
    if (action != operation.action) simpler.push_back({operation.module, std::move(action)});
  };
  std::visit(Overloaded{
                 [&](const Add& add) {
                   for (const Shape& shape : simpler_shapes(add.shape)) offer(Add{add.name, shape});
                 },
                 [&](const Remove& remove) { offer(Remove{remove.name}); },
                 [&](const Reset&) { offer(Reset{}); },
                 [&](const Context&) { offer(Context{}); },
                 [](const Call&) {},
                 [](const List&) {},
             },
             operation.action);
  return simpler;
}

}  // namespace hookproof
