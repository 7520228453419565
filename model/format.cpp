#include "model/format.h"

#include <algorithm>

namespace hookproof {
namespace {

void append_word(std::string& line, std::string_view word) {
  if (!word.empty()) line.append(" ").append(word);
}

void append_operation(std::string& line, std::string_view path, const Operation& operation) {
  line += action_names[operation.action.index()];
  append_word(line, path);
  std::visit(Overloaded{
                 [&](const Add& add) {
                   append_word(line, add.name);
                   append_word(line, add.shape.pre ? "pre" : "");
                   append_word(line, around_names[static_cast<std::size_t>(add.shape.around)]);
                   append_word(line, add.shape.post ? "post" : "");
                   append_word(line, add.shape.state ? "state" : "");
                 },
                 [&](const Remove& remove) {
                   append_word(line, remove.name);
                   append_word(line, remove.recurse ? "recurse" : "");
                 },
                 [&](const Reset& reset) { append_word(line, reset.recurse ? "recurse" : ""); },
                 [&](const Context& context) { append_word(line, context.name.value_or("none")); },
                 [](const Call&) {},
                 [](const List&) {},
             },
             operation.action);
}

}  // namespace

std::string format_path(const std::vector<Module>& modules, ModuleId module) {
  const Module& declared = modules[module];
  return declared.parent ? format_path(modules, *declared.parent) + "." + declared.name
                         : declared.name;
}

std::string format_declaration(const std::vector<Module>& modules, ModuleId module) {
  std::string line = "module " + format_path(modules, module);
  append_word(line, module_kind_names[static_cast<std::size_t>(modules[module].kind)]);
  return line;
}

std::string format_operation(const std::vector<Module>& modules, const Operation& operation) {
  std::string line;
  append_operation(line, format_path(modules, operation.module), operation);
  return line;
}

std::string format(const Program& program, std::string_view comment) {
  std::string text = "hookproof 1\n";
  while (!comment.empty()) {
    const std::size_t end = std::min(comment.find_first_of("\r\n"), comment.size());
    text.append("# ").append(comment.substr(0, end)).append("\n");
    comment.remove_prefix(std::min(end + 1, comment.size()));
  }
  std::vector<std::string> paths;
  paths.reserve(program.modules.size());
  for (ModuleId id = 0; id < program.modules.size(); ++id) {
    paths.push_back(format_path(program.modules, id));
    text.append(format_declaration(program.modules, id)).append("\n");
  }
  for (const Operation& operation : program.operations) {
    append_operation(text, paths[operation.module], operation);
    text += '\n';
  }
  return text;
}

}  // namespace hookproof
