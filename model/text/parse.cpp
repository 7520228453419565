#include "model/text/parse.h"

#include <algorithm>
#include <map>

#include "model/program/limits.h"
#include "model/program/rules.h"
#include "model/program/tree.h"
#include "model/text/line.h"
#include "model/text/upgrade.h"

namespace hookproof {
namespace {

/// Returns the point of that name, which must be among the first `choices` points.
Point point_named(const Word& word, std::string_view name, std::size_t choices) {
  const auto points = std::span(point_names).first(choices);
  const auto index = index_of(name, points);
  if (!index) reject(word, "unknown point " + quoted(name) + "; expected one of " + joined(points));
  return static_cast<Point>(*index);
}

void set_throw(HookSpec& spec, const Word& word, std::string_view name) {
  const Point point = point_named(word, name, throwing_points.size());
  if (spec.throws_at(point)) reject(word, "the flag " + quoted(word.text) + " is repeated");
  spec.throws |= static_cast<std::uint8_t>(1U << static_cast<unsigned>(point));
}

void set_flag(HookSpec& spec, const Word& word) {
  const auto set = [&](bool& flag) {
    if (flag) reject(word, "the flag " + quoted(word.text) + " is repeated");
    flag = true;
    if (spec.global && (spec.prepend || spec.replace)) {
      reject(word, "a global hook takes neither prepend nor replace");
    }
  };
  for (const Flag& flag : flags) {
    if (is_keyword(word.text, feature_name(flag.feature))) return set(spec.*flag.member);
  }
  if (is_keyword(word.text, "second")) return set(spec.second);
  if (const auto around = index_of(word.text, around_names)) {
    if (spec.around != Around::none) reject(word, "a hook takes one of around, skip and twice");
    spec.around = static_cast<Around>(*around);
    return;
  }
  if (is_keyword(word.text.substr(0, 6), "throw=")) {
    return set_throw(spec, word, word.text.substr(6));
  }
  std::string choices;
  for (const Flag& flag : flags) choices.append(feature_name(flag.feature)).append(", ");
  reject(word, "unknown flag " + quoted(word.text) + "; expected " + choices +
                   "around, skip, twice, second, throw=POINT or POINT:(OPERATION)");
}

[[noreturn]] void reject_keyword(const Word& keyword, bool nested) {
  std::vector<std::string_view> choices(operation_keywords.begin(), operation_keywords.end());
  if (nested) {
    choices.resize(core_actions);
  } else {
    choices.insert(choices.begin(), {"module", "share", "tie", "network"});
    for (const Syntax& syntax : syntaxes()) {
      if (!syntax.is_for_twins && std::ranges::count(choices, syntax.keyword) == 0)
        choices.push_back(syntax.keyword);
    }
  }
  reject(keyword,
         "unknown keyword " + quoted(keyword.text) + "; expected one of " + joined(choices));
}

class Parser {
 public:
  explicit Parser(std::string_view bytes) : lexer_(bytes) {}

  Source run() && {
    read_header();
    auto& operations = source_.program.operations;
    while (line_.start(lexer_)) {
      const Word& keyword = line_.take("a keyword");
      if (is_keyword(keyword.text, "module") || is_keyword(keyword.text, "share")) {
        read_declaration(keyword);
      } else if (is_keyword(keyword.text, "tie")) {
        read_tie(keyword);
      } else if (is_keyword(keyword.text, "network")) {
        read_network(keyword);
      } else if (is_keyword(keyword.text, "hookproof") && !operations.empty()) {
        read_version();
        begin_next_program();
      } else {
        check_limit(keyword, operations.size() + 1, limits::operations, "operations");
        read_line(keyword);
      }
      line_.end();
    }
    reject_whole_kind();
    check_sharing();
    source_.program.earlier = std::move(earlier_);
    source_.comments = lexer_.take_comments();
    return std::move(source_);
  }

 private:
  void read_header() {
    line_.start(lexer_);
    const Word& magic = line_.take("'hookproof 1', but the file is empty");
    if (!is_keyword(magic.text, "hookproof")) {
      reject(magic, "a program starts with 'hookproof 1', not " + quoted(magic.text));
    }
    read_version();
  }

  void read_line(const Word& keyword) {
    Program& program = source_.program;
    const bool declares_only_modules =
        !program.modules.empty() && program.network.empty() && program.operations.empty();
    if (declares_only_modules && StockReader::knows(keyword.text)) {
      stock_.emplace(source_, whole_kind_ ? whole_kind_->text : "");
      whole_kind_.reset();
    }
    reject_whole_kind();
    if (stock_) {
      stock_->read(keyword, line_, [this] { return take_module(); });
    } else {
      program.operations.push_back(read_operation(keyword, 0));
    }
    if (program.operations.empty()) return;
    source_.operation_positions.resize(program.operations.size(), keyword.position);
    if (!program.network.empty() && program.family() != Family::network)
      reject(keyword, "after a 'network' line, only a network's lines may follow");
    if (const auto cause = validate(program.operations.back(), program)) reject(keyword, *cause);
  }

  void begin_next_program() {
    check_sharing();
    earlier_.push_back(std::move(source_.program));
    source_ = {};
    ids_.clear();
    last_share_.reset();
    stock_.reset();
  }

  void read_version() {
    const Word& version = line_.take("the format version, 1");
    if (version.text != "1") {
      reject(version, "unknown format version " + quoted(version.text) + "; this release reads 1");
    }
    line_.end();
  }

  [[nodiscard]] ModuleId declared(const Word& word, std::string_view path) const {
    const auto found = ids_.find(path);
    if (found == ids_.end()) reject(word, "module " + quoted(path) + " has not been declared");
    return found->second;
  }

  /// The path of a `share` stands for the module itself.
  ModuleId take_module() {
    const Word& path = line_.take("a module path");
    const ModuleId id = declared(path, path.text);
    // The translation of a whole network's program has taken its one module away.
    const auto& modules = source_.program.modules;
    return modules.empty() ? id : modules[id].shares.value_or(id);
  }

  Module read_place(const Word& path) {
    const auto& modules = source_.program.modules;
    const auto dots = static_cast<std::size_t>(std::ranges::count(path.text, '.'));
    check_limit(path, dots + 1, limits::module_depth, "levels of modules");
    const std::size_t dot = path.text.rfind('.');
    Module module{checked_name(path, path.text.substr(dot + 1)), std::nullopt};
    if (module.name.empty() || dot == 0) {
      reject(path, "the path " + quoted(path.text) + " has an empty part");
    }
    if (ids_.contains(path.text))
      reject(path, "module " + quoted(path.text) + " is declared twice");
    if (dots == 0) return module;
    const auto parent_path = path.text.substr(0, dot);
    const ModuleId parent = declared(path, parent_path);
    if (modules[parent].shares) {
      reject(path, quoted(parent_path) + " is shared; declare its children under its first path");
    }
    if (modules[parent].kind != ModuleKind::sequential) {
      reject(path, quoted(parent_path) + " is not a sequential, so it cannot have children");
    }
    module.parent = parent;
    return module;
  }

  void declare(const Word& keyword, Module module) {
    std::vector<Module>& modules = source_.program.modules;
    if (!source_.program.operations.empty() || stock_)
      reject(keyword, "modules are declared before the first operation");
    if (!modules.empty()) reject_whole_kind();
    check_limit(keyword, modules.size() + 1, limits::modules, "modules");
    modules.push_back(std::move(module));
    source_.module_positions.push_back(keyword.position);
  }

  void read_network(const Word& keyword) {
    if (!source_.module_positions.empty() || !source_.program.operations.empty())
      reject(keyword, "'network' must be a program's first line after 'hookproof 1'");
    source_.program.network = line_.take_name("the network's name");
    source_.module_positions.push_back(keyword.position);
  }

  /// Only a program of stock-hook lines has a module that stands for a whole network.
  void reject_whole_kind() const {
    if (!whole_kind_) return;
    reject(*whole_kind_, "unknown module kind " + quoted(whole_kind_->text) + "; expected one of " +
                             joined(module_kind_names));
  }

  void read_tie(const Word& keyword) {
    const ModuleId holder = take_module();
    const ModuleId owner = take_module();
    if (source_.program.modules[owner].kind == ModuleKind::sequential) {
      reject(keyword, "the second module of a tie has the weight, so it cannot be a sequential");
    }
    if (holder == owner) reject(keyword, "a tie joins two different modules");
    declare(keyword, {.name = "", .parent = holder, .shares = owner, .tie = true});
  }

  void read_declaration(const Word& keyword) {
    const Word& path = line_.take("a module path");
    Module module = read_place(path);
    if (is_keyword(keyword.text, "share")) {
      if (!module.parent) reject(path, "a shared module's further place must be inside a module");
      module.shares = take_module();
      last_share_ = keyword.position;
    } else {
      const Word& kind = line_.take("a module kind");
      const auto index = index_of(kind.text, module_kind_names);
      if (index) module.kind = static_cast<ModuleKind>(*index);
      if (!index) whole_kind_ = kind;
      if (!StockReader::is_whole_network(kind.text)) reject_whole_kind();
    }
    ids_.emplace(path.text, static_cast<ModuleId>(source_.program.modules.size()));
    declare(keyword, std::move(module));
  }

  void check_sharing() const {
    if (last_share_ && ModuleTree(source_.program.modules).deeper_than(limits::module_depth)) {
      throw ParseError(*last_share_, "sharing puts a module inside itself, or over the limit of " +
                                         std::to_string(limits::module_depth) + " levels");
    }
  }

  Operation read_operation(const Word& keyword, std::size_t level) {
    const auto names =
        std::span(operation_keywords).first(level > 0 ? core_actions : operation_keywords.size());
    const auto index = index_of(keyword.text, names);
    // A network's lines share some keywords with the probe hooks. Autograd's `backward` has a word.
    const bool is_autograds =
        lower_case(std::string(keyword.text)) == "backward" && !line_.at_end();
    const Program& program = source_.program;
    const bool of_network =
        (program.modules.empty() || !program.network.empty()) && level == 0 &&
        (program.operations.empty() ? !is_autograds : program.family() == Family::network);
    auto statement = of_network ? read_keyword(keyword, true) : std::nullopt;
    if (!statement && !index && level == 0) statement = read_keyword(keyword, false);
    if (!statement && !index && level == 0) statement = read_keyword(keyword, true);
    if (statement) {
      const ModuleId module = statement->syntax().names_module ? take_module() : 0;
      read_fields(*statement);
      return {module, std::move(*statement)};
    }
    if (!index) reject_keyword(keyword, level > 0);
    const bool names_module = action_infos[*index].reach != Reach::none;
    Operation operation{names_module ? take_module() : 0, default_action(*index)};
    std::visit(Overloaded{[&](Add& add) { read_add(add, operation, level); },
                          [&](Call& call) { read_call(call, operation, level); },
                          [&](auto& action) { read_fields(action); }},
               operation.action);
    return operation;
  }

  void read_fields(WithoutFields auto& /*action*/) {}
  void read_fields(Statement& statement) { read_slots(statement, line_); }
  void read_fields(List& list) { list.second = line_.accept("second"); }
  void read_fields(Clone& clone) { clone.saved = line_.accept("saved"); }

  void read_fields(Remove& remove) {
    remove = {line_.take_name("a hook name"), line_.accept("recurse"), line_.accept("second")};
    remove.recurse = remove.recurse || line_.accept("recurse");
    line_.expect_end("'recurse', 'second'");
  }

  void read_fields(Reset& reset) {
    reset.recurse = line_.accept("recurse");
    line_.expect_end("'recurse'");
  }

  void read_fields(Context& context) {
    std::string name = line_.take_name("a context name, or none");
    if (!is_keyword(name, "none")) context.name = std::move(name);
  }

  void read_fields(Grad& grad) {
    const Word& mode = line_.take("on or off");
    grad.on = is_keyword(mode.text, "on");
    if (!grad.on && !is_keyword(mode.text, "off")) {
      reject(mode, "expected on or off, not " + quoted(mode.text));
    }
  }

  void read_add(Add& add, Operation& operation, std::size_t level) {
    add.name = line_.take_name("a hook name");
    while (!line_.at_end()) {
      const Word& word = line_.take("a flag");
      if (!word.text.ends_with(':')) {
        set_flag(add.spec, word);
        continue;
      }
      const auto name = word.text.substr(0, word.text.size() - 1);
      read_nested(operation, word, point_named(word, name, point_names.size() - 1), level);
    }
    // Naming a point gives the hook that callback.
    for (const Nested& nested : operation.nested) add.spec.include(nested.point);
    for (const Point point : throwing_points) {
      if (add.spec.throws_at(point)) add.spec.include(point);
    }
  }

  void read_call(Call& call, Operation& operation, std::size_t level) {
    while (!line_.at_end()) {
      const Word& word = line_.take("a flag");
      if (is_keyword(word.text, "kwargs") && !call.kwargs) {
        call.kwargs = true;
        continue;
      }
      if (!is_keyword(word.text, "in:")) {
        reject(word,
               "unexpected " + quoted(word.text) + "; a call takes kwargs and in:(OPERATION)");
      }
      const Operation& opener = read_nested(operation, word, Point::scope, level);
      if (!opener.as<Add>() && !opener.context_name()) {
        reject(word, "a scope is an add, or a context other than none");
      }
    }
  }

  const Operation& read_nested(Operation& parent, const Word& word, Point point,
                               std::size_t level) {
    check_limit(word, level + 1, limits::nesting_levels, "levels of nested operations");
    check_limit(word, parent.nested.size() + 1, limits::nested_operations,
                "operations nested in one");
    line_.expect("(");
    parent.nested.push_back({point, read_operation(line_.take("an operation"), level + 1)});
    line_.expect(")");
    return parent.nested.back().operation;
  }

  Lexer lexer_;
  Line line_;
  std::map<std::string_view, ModuleId> ids_;
  std::optional<Position> last_share_;
  std::optional<Word> whole_kind_;
  std::optional<StockReader> stock_;
  Source source_;
  std::vector<Program> earlier_;
};

}  // namespace

Source parse(std::string_view bytes) { return Parser(bytes).run(); }

}  // namespace hookproof
