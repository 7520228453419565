#include "model/text/format.h"

#include <algorithm>

#include "model/program/rules.h"

namespace hookproof {
namespace {

void append_word(std::string& line, std::string_view word) {
  if (!word.empty()) line.append(" ").append(word);
}

void append_spec(std::string& line, const HookSpec& spec) {
  for (const Flag& flag : flags) {
    if (flag.feature == Feature::post) {
      append_word(line, around_names[static_cast<std::size_t>(spec.around)]);
    }
    if (spec.*flag.member) append_word(line, feature_name(flag.feature));
  }
  for (const Point point : throwing_points) {
    if (spec.throws_at(point)) line.append(" throw=").append(point_name(point));
  }
}

std::string format_declaration(const std::vector<Module>& modules, ModuleId module) {
  if (const auto other = modules[module].shares) {
    return (modules[module].tie ? "tie " : "share ") + format_path(modules, module) + " " +
           format_path(modules, *other);
  }
  std::string line = "module " + format_path(modules, module);
  append_word(line, kind_name(modules[module].kind));
  return line;
}

}  // namespace

std::string format_path(const std::vector<Module>& modules, ModuleId module) {
  const Module& declared = modules[module];
  if (!declared.parent) return declared.name;
  return format_path(modules, *declared.parent) + (declared.tie ? "" : "." + declared.name);
}

std::vector<std::string> format_declarations(const Program& program) {
  std::vector<std::string> lines;
  if (!program.network.empty()) lines.push_back("network " + program.network);
  for (ModuleId id = 0; id < program.modules.size(); ++id)
    lines.push_back(format_declaration(program.modules, id));
  return lines;
}

std::string format_operation(const std::vector<Module>& modules, const Operation& operation) {
  std::string line(operation.keyword());
  if (operation.names_module()) append_word(line, format_path(modules, operation.module));
  std::visit(Overloaded{
                 [&](const Add& add) {
                   append_word(line, add.name);
                   append_spec(line, add.spec);
                 },
                 [&](const Remove& remove) {
                   append_word(line, remove.name);
                   append_word(line, remove.recurse ? "recurse" : "");
                 },
                 [&](const Reset& reset) { append_word(line, reset.recurse ? "recurse" : ""); },
                 [&](const Context& context) { append_word(line, context.name.value_or("none")); },
                 [&](const Call& call) { append_word(line, call.kwargs ? "kwargs" : ""); },
                 [&](const Grad& grad) { append_word(line, grad.on ? "on" : "off"); },
                 [&](const Clone& clone) { append_word(line, clone.saved ? "saved" : ""); },
                 [&](const Statement& statement) {
                   for (std::size_t i = 0; i < statement.words.size(); ++i) {
                     append_word(line, statement.written(i));
                   }
                 },
                 [](const List&) {},
                 [](const WithoutFields auto&) {},
             },
             operation.action);
  if (operation.second()) append_word(line, "second");
  for (const Nested& nested : operation.nested) {
    line.append(" ").append(point_name(nested.point)).append(":(");
    line.append(format_operation(modules, nested.operation)).append(")");
  }
  return line;
}

std::string format(const Program& program, std::string_view comment) {
  constexpr std::string_view header = "hookproof 1\n";
  std::string text(header);
  while (!comment.empty()) {
    const std::size_t end = std::min(comment.find_first_of("\r\n"), comment.size());
    text.append("# ").append(comment.substr(0, end)).append("\n");
    comment.remove_prefix(std::min(end + 1, comment.size()));
  }
  for (const Program& earlier : program.earlier) {
    text.append(format(earlier).substr(header.size())).append("\n").append(header);
  }
  for (const std::string& line : format_declarations(program)) text.append(line).append("\n");
  for (const Operation& operation : program.operations)
    text.append(format_operation(program.modules, operation)).append("\n");
  return text;
}

}  // namespace hookproof
