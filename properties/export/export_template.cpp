#include "properties/export/export_template.h"

#include <algorithm>
#include <iterator>
#include <regex>
#include <set>
#include <sstream>

#include "model/program/printable.h"
#include "properties/report/describe.h"
#include "properties/report/json.h"

namespace hookproof {
namespace {

std::vector<std::string> words_of(std::string_view text) {
  std::istringstream stream{std::string(text)};
  return {std::istream_iterator<std::string>(stream), {}};
}

bool holds(std::string_view conditions, const Values& values) {
  return std::ranges::all_of(words_of(conditions), [&](const std::string& word) {
    const bool negated = word.starts_with('!');
    const auto value = values.find(word.substr(negated ? 1 : 0));
    if (value == values.end()) throw std::logic_error("an export has no value " + word);
    return value->second.empty() == negated;
  });
}

/// `text` begins with `[`. Returns the index of the `]` that closes it.
std::size_t closing_bracket(std::string_view text) {
  std::size_t at = 1;
  for (int depth = 1; (depth += text.at(at) == '[' ? 1 : text[at] == ']' ? -1 : 0) > 0;) ++at;
  return at;
}

}  // namespace

Values with(const Values& values, Values more) {
  more.insert(values.begin(), values.end());
  return more;
}

std::string literal(std::string_view text) { return text_of(Json(text)); }

ExportTemplate::ExportTemplate(const std::string& text) {
  // Whatever comes before the first section is a comment.
  for (std::size_t at = text.find("\n@@ "); at != std::string::npos;) {
    const std::size_t body = text.find('\n', at + 1);
    const std::string header = text.substr(at + 4, body - at - 4);
    at = text.find("\n@@ ", body);
    std::string code = text.substr(body, at - body);
    code = code.substr(0, code.find_last_not_of('\n') + 1).erase(0, 1);
    const std::size_t end = header.find_first_of("=#");
    if (end != std::string::npos && header[end] == '=') code = header.substr(end + 2);
    const auto words = words_of(header.substr(0, end));
    if (words.size() == 1) sections_[words[0]] = code;
    if (words.size() > 1 && std::ranges::count(definitions_, code, &Definition::code) == 0) {
      definitions_.push_back({{words.begin() + 1, words.end()}, words[0] == "import", code});
    }
  }
}

std::string ExportTemplate::fill(const std::string& section, const Values& values) const {
  if (!has(section)) throw std::logic_error("an export template has no section " + section);
  std::string text;
  for (const std::string& line : split_at(sections_.at(section), '\n')) {
    const std::size_t indent = std::min(line.find_first_not_of(' '), line.size());
    if (line.empty()) text += '\n';
    for (const std::string& part : split_at(expand(line.substr(indent), values), '\n')) {
      text.append(part.empty() ? 0 : indent, ' ').append(part) += '\n';
    }
  }
  return text.substr(0, text.find_last_not_of('\n') + 1);
}

std::string ExportTemplate::expand(std::string_view line, const Values& values) const {
  std::string text;
  for (std::size_t at = line.find('$'); at != std::string_view::npos; at = line.find('$')) {
    text += line.substr(0, at);
    line.remove_prefix(at + 1);
    if (line.starts_with('[')) {
      const std::size_t colon = line.find(':');
      const std::size_t end = closing_bracket(line);
      if (holds(line.substr(1, colon - 1), values))
        text += expand(line.substr(colon + 1, end - colon - 1), values);
      line.remove_prefix(end + 1);
      continue;
    }
    const std::string name(line.substr(0, line.find_first_not_of("abcdefghijklmnopqrstuvwxyz_")));
    text += values.contains(name) ? values.at(name) : fill(name, values);
    line.remove_prefix(name.size());
  }
  return text.append(line);
}

std::vector<const ExportTemplate::Definition*> ExportTemplate::needed_by(
    const std::string& body) const {
  // A word after a dot is an attribute, and names no definition.
  static const std::regex word(R"(\.?\w+)");
  std::set<std::string> used;
  const auto read = [&](const std::string& code) {
    used.insert(std::sregex_token_iterator(code.begin(), code.end(), word), {});
  };
  read(body);
  std::vector<const Definition*> needed;
  for (std::size_t before = 0; std::exchange(before, used.size()) != used.size();) {
    needed.clear();
    for (const Definition& definition : definitions_) {
      if (std::ranges::none_of(definition.words, [&](auto& name) { return used.contains(name); }))
        continue;
      needed.push_back(&definition);
      if (!definition.is_import) read(definition.code);
    }
  }
  return needed;
}

std::string ExportTemplate::script(const std::string& heading, const std::string& body) const {
  std::vector<std::string> comments = split_at(printable(heading), '\n');
  for (std::string& line : comments) line = fill("comment", {{"text", line}});
  std::vector<std::string> imports;
  std::string definitions;
  bool follows_one_line = false;
  for (const Definition* definition : needed_by(body)) {
    if (definition->is_import) {
      imports.push_back(definition->code);
      continue;
    }
    const bool is_one_line = definition->code.find('\n') == std::string::npos;
    const bool is_close = std::exchange(follows_one_line, is_one_line) && is_one_line;
    definitions = joined({definitions, definition->code}, is_close ? "\n" : "\n\n\n");
  }
  std::ranges::sort(imports, {}, [](const std::string& line) {
    return std::pair(line.starts_with("from "), line);
  });
  return fill("script", {{"heading", joined(comments, "\n")},
                         {"imports", joined(imports, "\n")},
                         {"body", joined({definitions, body}, "\n\n\n")}}) +
         '\n';
}

}  // namespace hookproof
