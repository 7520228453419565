#include "model/parse.h"

#include <algorithm>
#include <map>
#include <span>

#include "model/limits.h"

namespace hookproof {
namespace {

bool is_keyword(std::string_view word, std::string_view keyword) {
  return std::equal(word.begin(), word.end(), keyword.begin(), keyword.end(),
                    [](char a, char b) { return (a >= 'A' && a <= 'Z' ? a - 'A' + 'a' : a) == b; });
}

std::optional<std::size_t> index_of(std::string_view word,
                                    std::span<const std::string_view> keywords) {
  for (std::size_t i = 0; i < keywords.size(); ++i) {
    if (is_keyword(word, keywords[i])) return i;
  }
  return std::nullopt;
}

std::string joined(std::span<const std::string_view> keywords) {
  std::string text;
  for (const auto keyword : keywords) text.append(text.empty() ? "" : ", ").append(keyword);
  return text;
}

std::string quoted(std::string_view text) {
  std::size_t shown = std::min<std::size_t>(text.size(), 60);
  while (shown < text.size() && (static_cast<unsigned char>(text[shown]) & 0xC0) == 0x80) --shown;
  return "'" + std::string(text.substr(0, shown)) + (shown < text.size() ? "...'" : "'");
}

[[noreturn]] void reject(const Word& word, const std::string& cause) {
  throw ParseError(word.position, cause);
}

[[noreturn]] void reject_unsupported(const Word& word) {
  reject(word, quoted(word.text) + " is unsupported: this version runs the core profile only");
}

void check_limit(const Word& word, std::size_t amount, std::size_t limit, const char* what) {
  if (amount > limit) reject(word, "over the limit of " + std::to_string(limit) + " " + what);
}

std::string checked_name(const Word& word, std::string_view name) {
  check_limit(word, name.size(), limits::name_bytes, "bytes in a name");
  if (name.find_first_of("()") != std::string_view::npos) {
    reject(word, "the name " + quoted(name) + " has a parenthesis, which the format reserves");
  }
  return std::string(name);
}

void set_flag(Shape& shape, const Word& word) {
  const auto set = [&](bool& flag) {
    if (flag) reject(word, "the flag " + quoted(word.text) + " is repeated");
    flag = true;
  };
  if (is_keyword(word.text, "pre")) return set(shape.pre);
  if (is_keyword(word.text, "post")) return set(shape.post);
  if (is_keyword(word.text, "state")) return set(shape.state);
  if (const auto around = index_of(word.text, around_names)) {
    if (shape.around != Around::none) reject(word, "a hook takes one of around, skip and twice");
    shape.around = static_cast<Around>(*around);
    return;
  }
  if (is_keyword(word.text.substr(0, 6), "throw=") ||
      word.text.find(":(") != std::string_view::npos) {
    reject_unsupported(word);
  }
  reject(word, "unknown flag " + quoted(word.text) +
                   "; expected pre, post, around, skip, twice or state");
}

class Parser {
 public:
  explicit Parser(std::string_view bytes) : lexer_(bytes) {}

  Source run() && {
    read_header();
    while (start_line()) {
      const Word& keyword = take("a keyword");
      if (is_keyword(keyword.text, "module")) {
        read_module(keyword);
      } else {
        read_operation(keyword);
      }
      end_line();
    }
    return std::move(source_);
  }

 private:
  bool start_line() {
    rest_ = lexer_.next_line();
    return !rest_.empty();
  }

  void end_line() {
    if (!rest_.empty()) {
      reject(rest_.front(), "unexpected " + quoted(rest_.front().text) + " at the end of the line");
    }
  }

  const Word& take(const char* what) {
    if (rest_.empty()) throw ParseError(after_last_, std::string("expected ") + what);
    const Word& word = rest_.front();
    rest_ = rest_.subspan(1);
    after_last_ = {word.position.line, word.end_column};
    return word;
  }

  std::string take_name(const char* what) {
    const Word& word = take(what);
    return checked_name(word, word.text);
  }

  bool take_recurse() {
    if (rest_.empty()) return false;
    const Word& word = take("recurse");
    if (!is_keyword(word.text, "recurse")) {
      reject(word, "expected 'recurse' or the end of the line, not " + quoted(word.text));
    }
    return true;
  }

  void read_header() {
    start_line();
    const Word& magic = take("'hookproof 1', but the file is empty");
    if (!is_keyword(magic.text, "hookproof")) {
      reject(magic, "a program starts with 'hookproof 1', not " + quoted(magic.text));
    }
    const Word& version = take("the format version, 1");
    if (version.text != "1") {
      reject(version, "unknown format version " + quoted(version.text) + "; this release reads 1");
    }
    end_line();
  }

  [[nodiscard]] ModuleId declared(const Word& word, std::string_view path) const {
    const auto found = ids_.find(path);
    if (found == ids_.end()) reject(word, "module " + quoted(path) + " has not been declared");
    return found->second;
  }

  void read_module(const Word& keyword) {
    auto& [modules, operations] = source_.program;
    if (!operations.empty()) reject(keyword, "modules are declared before the first operation");
    check_limit(keyword, modules.size() + 1, limits::modules, "modules");

    const Word& path = take("a module path");
    const auto dots = static_cast<std::size_t>(std::count(path.text.begin(), path.text.end(), '.'));
    check_limit(path, dots + 1, limits::module_depth, "levels of modules");
    const std::size_t dot = path.text.rfind('.');
    Module module{checked_name(path, path.text.substr(dot + 1)), std::nullopt};
    if (module.name.empty() || dot == 0) {
      reject(path, "the path " + quoted(path.text) + " has an empty part");
    }
    if (dots > 0) {
      const auto parent_path = path.text.substr(0, dot);
      const ModuleId parent = declared(path, parent_path);
      if (modules[parent].kind != ModuleKind::sequential) {
        reject(path, quoted(parent_path) + " is not a sequential, so it cannot have children");
      }
      module.parent = parent;
    }
    if (!ids_.emplace(path.text, static_cast<ModuleId>(modules.size())).second) {
      reject(path, "module " + quoted(path.text) + " is declared twice");
    }

    const Word& kind = take("a module kind");
    const auto index = index_of(kind.text, module_kind_names);
    if (!index) {
      reject(kind, "unknown module kind " + quoted(kind.text) + "; expected one of " +
                       joined(module_kind_names));
    }
    module.kind = static_cast<ModuleKind>(*index);
    modules.push_back(std::move(module));
    source_.module_positions.push_back(keyword.position);
  }

  void read_operation(const Word& keyword) {
    constexpr std::array<std::string_view, 5> reserved{"share", "tie", "clone", "drop", "backward"};
    const auto index = index_of(keyword.text, action_names);
    if (!index && index_of(keyword.text, reserved)) reject_unsupported(keyword);
    if (!index) {
      reject(keyword, "unknown keyword " + quoted(keyword.text) + "; expected one of module, " +
                          joined(action_names));
    }
    auto& operations = source_.program.operations;
    check_limit(keyword, operations.size() + 1, limits::operations, "operations");
    const Word& path = take("a module path");
    operations.push_back({declared(path, path.text), read_action(action_names[*index])});
    source_.operation_positions.push_back(keyword.position);
  }

  Action read_action(std::string_view keyword) {
    if (keyword == "add") {
      Add add{take_name("a hook name"), {}};
      while (!rest_.empty()) set_flag(add.shape, take("a flag"));
      return add;
    }
    if (keyword == "remove") return Remove{take_name("a hook name"), take_recurse()};
    if (keyword == "reset") return Reset{take_recurse()};
    if (keyword == "context") {
      std::string name = take_name("a context name, or none");
      return is_keyword(name, "none") ? Context{} : Context{std::move(name)};
    }
    if (keyword == "call") return Call{};
    return List{};
  }

  Lexer lexer_;
  std::span<const Word> rest_;
  Position after_last_;
  std::map<std::string_view, ModuleId> ids_;
  Source source_;
};

}  // namespace

Source parse(std::string_view bytes) { return Parser(bytes).run(); }

}  // namespace hookproof
