// The one mechanism behind `hookproof export`. A template is a text with named sections, and holds
// all that is particular to one language or library. CONTRIBUTING.md lists the sections.
//
//     @@ remove                 Begins a section. The rest of this line may be a # comment.
//     @@ swap = swap()          The same, for a section of one line.
//     $module.remove($name)     `$name` is the value of that name, or else the section of that
//     name.
//     $[recurse !global:text]   The text appears only if `recurse` is set and `global` is empty.
//     @@ define helper          Code that a script gets only if it uses the word `helper`.
//     @@ import torch           The same, for a line that must stand at the top of the script.
//
// A line that comes out empty is dropped. A value of several lines takes the indentation of its
// line. Values are never expanded themselves, so a user's names stay text.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace hookproof {

using Values = std::map<std::string, std::string>;

/// The value for a condition.
inline std::string flag(bool is_set) { return is_set ? "yes" : ""; }
/// Returns `values` with those of `more` added or replaced.
Values with(const Values& values, Values more);
/// Returns the text as a string literal that is valid in both Python and C++.
std::string literal(std::string_view text);

class ExportTemplate {
 public:
  /// If two sections have one name, the later one counts.
  explicit ExportTemplate(const std::string& text);

  [[nodiscard]] bool has(const std::string& section) const { return sections_.contains(section); }
  /// Throws std::logic_error for a section or a value that is missing, so that a forgotten
  /// operation never gives a script that silently does less.
  [[nodiscard]] std::string fill(const std::string& section, const Values& values) const;
  /// Returns a whole script: `heading` as comments, then the imports and definitions that `body`
  /// needs, then `body`.
  [[nodiscard]] std::string script(const std::string& heading, const std::string& body) const;

 private:
  struct Definition {
    std::vector<std::string> words;
    bool is_import = false;
    std::string code{};
  };

  [[nodiscard]] std::string expand(std::string_view line, const Values& values) const;
  [[nodiscard]] std::vector<const Definition*> needed_by(const std::string& body) const;

  std::map<std::string, std::string> sections_;
  std::vector<Definition> definitions_;
};

}  // namespace hookproof
