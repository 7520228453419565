// Writes the .hooks format. parse(format(program)) gives the program back.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/program/program.h"

namespace hookproof {

std::string format_path(const std::vector<Module>& modules, ModuleId module);
/// Returns the lines that come before a program's operations.
std::vector<std::string> format_declarations(const Program& program);
std::string format_operation(const std::vector<Module>& modules, const Operation& operation);

/// Returns the text of a whole file. Each line of `comment` becomes a comment under the header.
std::string format(const Program& program, std::string_view comment = {});

}  // namespace hookproof
