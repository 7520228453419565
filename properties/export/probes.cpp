// Turns a Reproducer into a script, by filling in the sections of the subject's ExportTemplate.
#include <algorithm>
#include <cctype>
#include <utility>

#include "model/program/tree.h"
#include "model/text/format.h"
#include "properties/export/export_template.h"
#include "properties/export/reproducer.h"

namespace hookproof {
namespace {

constexpr std::size_t longest_inline_list = 78;

std::string list_of(const std::vector<std::string>& texts) {
  std::string line = joined(texts, ", ", literal);
  if (line.size() < longest_inline_list) return line;
  return "\n    " + joined(texts, ",\n    ", literal) + ",\n";
}

/// Returns the fields of an operation, under the names that templates use.
Values fields_of(const Operation& operation, OperationId id) {
  const auto field = [](const char* name, bool is_set) { return Values{{name, flag(is_set)}}; };
  const auto of_hook = [](const HookSpec& spec) {
    Values values{{"around", flag(spec.around != Around::none)},
                  {"calls_inward", flag(spec.inward_calls() > 0)},
                  {"twice", flag(spec.around == Around::twice)},
                  {"sees_keyword", flag(spec.sees_keyword())}};
    for (const Flag& each : flags)
      values[std::string(feature_name(each.feature))] = flag(spec.*each.member);
    return values;
  };
  const auto of_call = [&](const Call& call) {
    const Value input = positional_of(call_input(id, call.kwargs));
    return Values{{"input", std::to_string(input)},
                  {"key", call.kwargs ? std::to_string(input + 1) : ""}};
  };
  return std::visit(
      Overloaded{[&](const Add& add) { return of_hook(add.spec); },
                 [&](const Remove& remove) { return field("recurse", remove.recurse); },
                 [&](const Reset& reset) { return field("recurse", reset.recurse); },
                 [&](const Grad& grad) { return field("on", grad.on); },
                 [&](const Clone& clone) { return field("saved", clone.saved); },
                 [](const Context&) { return Values{}; }, [](const List&) { return Values{}; },
                 [](const Statement&) { return Values{}; },
                 [](const WithoutFields auto&) { return Values{}; }, of_call},
      operation.action);
}

class Writer {
 public:
  Writer(const Reproducer& reproducer, const std::vector<std::string>& templates)
      : reproducer_(reproducer),
        program_(reproducer.program),
        tree_(program_.modules),
        templates_(templates.begin(), templates.end()),
        common_(joined(templates, "\n")) {
    describe_program();
    build_modules();
  }

  std::optional<std::string> script(const std::string& heading) {
    if (!common_.has(check_section(true))) return std::nullopt;
    std::vector<std::string> steps(reproducer_.checks.size());
    for (OperationId id = 0; id < steps.size(); ++id) steps[id] = step(id);
    hooks_.insert(hooks_.begin(),
                  {common_.fill("layer_class", values_), common_.fill("builder", values_)});
    const Values parts{{"steps", joined(steps, "\n")},
                       {"classes", joined(hooks_, "\n\n")},
                       {"has_guards", flag(guards_ > 0)}};
    return common_.script(heading, common_.fill("main", with(values_, parts)));
  }

 private:
  void describe_program() {
    const Detail detail = reproducer_.detail;
    for (std::size_t i = 0; i < detail_names.size(); ++i) {
      values_["shows_" + std::string(detail_names[i])] = flag(detail == static_cast<Detail>(i));
    }
    // The script leaves out whatever its program does not need.
    std::map<std::string, std::size_t> counts;
    std::vector<std::string> keywords;
    for_each_operation(program_, [&](const Operation& operation, OperationId id) {
      if (++counts[std::string(operation.keyword())] == 1)
        keywords.emplace_back(operation.keyword());
      for (const auto& [field, value] : fields_of(operation, id))
        counts[field] += value.empty() ? 0 : 1;
      logs_attachments_ |= !operation.nested.empty();
    });
    for (const std::string word : {"call", "context", "reset", "remove", "fail", "key", "global"})
      values_["has_" + word] = flag(counts[word] > 0);
    values_["real_layers"] =
        flag(detail == Detail::tensor || detail == Detail::leftover || detail == Detail::gradient);
    values_["watches_modules"] = flag(detail == Detail::leak && !reproducer_.leaked_hook);
    values_["has_spare"] = "";
    values_["rebuilds"] = values_["real_layers"] + flag(counts["drop"] > 0);
    // A script that checks only plain calls has no need of attach and detach callbacks.
    for (OperationId id = 0; id < reproducer_.checks.size(); ++id) {
      const Operation* operation = program_.find(id);
      logs_attachments_ |= reproducer_.checks[id].expected &&
                           !(operation && (operation->as<Call>() || operation->as<List>()));
    }
    values_["needs_names"] = flag(counts["list"] > 0 || reproducer_.indeterminate_hook);
    values_["is_bare"] = flag(reproducer_.is_bare);
    values_["keywords"] = joined(keywords, "_");
    calls_each_hook_once_ =
        counts["call"] == 1 && counts["twice"] == 0 &&
        std::ranges::none_of(program_.modules, [](auto& m) { return m.shares.has_value(); });
  }

  void build_modules() {
    std::vector<std::string> roots;
    std::vector<std::string> layers;
    for (ModuleId id = 0; id < program_.modules.size(); ++id) {
      if (program_.modules[id].parent) continue;
      const std::string index = std::to_string(roots.size());
      roots.push_back(common_.fill("root", {{"index", index}, {"is_first", flag(roots.empty())}}));
      layers.push_back(build(id, roots.back()));
    }
    values_["root_list"] = joined(roots, ", ");
    values_["one_root"] = flag(roots.size() == 1);
    values_["layers"] = joined(layers, ", ");
    values_["shared_layers"] = joined(shared_, "\n");
    values_["rebuilds"] += values_["shared_layers"];
  }

  /// Returns an expression that makes the module. `place` is one that finds it afterwards.
  std::string build(ModuleId id, const std::string& place) {
    std::string variable = "shared" + std::to_string(id);
    if (!places_.try_emplace(id, place).second) return variable;
    std::vector<std::string> parts;
    for (const ModuleId child : tree_.children(id)) {
      const Values where{{"parent", place}, {"index", std::to_string(parts.size())}};
      parts.push_back(build(child, common_.fill("child", where)));
    }
    const ModuleKind kind = program_.modules[id].kind;
    if (!values_["real_layers"].empty() && kind != ModuleKind::sequential) {
      parts.push_back(common_.fill(std::string(kind_name(kind)), {}));
    }
    std::string layer = common_.fill(
        "layer", with(with(values_, module_values(id)), {{"parts", joined(parts, ", ")}}));
    if (std::ranges::count(program_.modules, id, &Module::shares) == 0) return layer;
    shared_.push_back(common_.fill("shared_layer", {{"variable", variable}, {"layer", layer}}));
    return variable;
  }

  [[nodiscard]] Values module_values(ModuleId id) const {
    return {{"module", places_.at(id)},
            {"path", literal(format_path(program_.modules, id))},
            {"module_factor", std::to_string(factor(Site::forward, id))}};
  }

  [[nodiscard]] Values values_of(const Operation& operation, OperationId id) const {
    Values values = with(with(values_, module_values(operation.module)), fields_of(operation, id));
    const std::string* name =
        operation.hook_name() ? operation.hook_name() : operation.context_name();
    const auto is_plain = [](unsigned char byte) { return std::isalnum(byte) != 0; };
    values["name"] = name ? literal(*name) : "";
    values["plain_name"] = name && std::ranges::all_of(*name, is_plain) ? *name : "";
    return values;
  }

  [[nodiscard]] const ExportTemplate& template_of(const Operation& operation) const {
    return templates_.at(operation.second() ? 1 : 0);
  }

  /// Returns the code for the exception and the reactions at one of a hook's callbacks.
  std::string effects(const Operation& add, OperationId id, Point point) {
    std::vector<std::string> parts;
    const auto once = [&](const std::string& body) {
      const bool is_in_call = point != Point::attach && point != Point::detach;
      if (is_in_call && calls_each_hook_once_) return parts.push_back(body);
      parts.push_back(
          common_.fill("once", {{"number", std::to_string(++guards_)}, {"body", body}}));
    };
    if (add.as<Add>()->spec.throws_at(point)) once(common_.fill("throw", {}));
    for (std::size_t i = 0; i < add.nested.size(); ++i) {
      if (add.nested[i].point != point || reproducer_.left_out.contains(nested_id(id, i))) continue;
      const std::string code = guarded(add.nested[i].operation, nested_id(id, i));
      once(add.as<Add>()->spec.thread ? common_.fill("on_a_thread", {{"body", code}}) : code);
    }
    return joined(parts, "\n");
  }

  /// Defines the hook's class, and returns an expression that makes one.
  std::string define_hook(const Operation& add, OperationId id) {
    const HookSpec& spec = add.as<Add>()->spec;
    Values values = values_of(add, id);
    values["resume_factor"] = std::to_string(factor(Site::resume, id));
    std::vector<std::string> sections{"members"};
    for (const Point point :
         {Point::attach, Point::pre, Point::around, Point::post, Point::unwind, Point::detach}) {
      const bool is_attachment = point == Point::attach || point == Point::detach;
      const bool is_inward = point == Point::pre || point == Point::around;
      const Site site = point == Point::pre ? Site::pre : is_inward ? Site::around : Site::post;
      const std::string name(point_name(point));
      const std::string code = effects(add, id, point);
      values[name + "_body"] =
          !spec.has(point)
              ? ""
              : common_.fill("callback",
                             with(values, {{"point", name},
                                           {"effects", code},
                                           {"in_call", flag(!is_attachment)},
                                           {"is_inward", flag(is_inward)},
                                           {"has_value", flag(is_inward || point == Point::post)},
                                           {"factor", std::to_string(factor(site, id))}}));
      if (spec.has(point) && (!is_attachment || logs_attachments_ || !code.empty()))
        sections.push_back(name + "_method");
    }
    if (spec.state) sections.emplace_back("reset_method");
    for (std::string& section : sections) section = template_of(add).fill(section, values);
    values["methods"] = joined(sections, "\n\n");
    values["class"] = "Hook" + std::to_string(hooks_.size() + 1);
    values["is_watched"] = flag(reproducer_.leaked_hook == id);
    hooks_.push_back(template_of(add).fill("hook_class", values));
    return common_.fill("new_hook", values);
  }

  /// Fills the section that is named after the operation's keyword, or the one for it as a scope.
  std::string perform(const Operation& operation, OperationId id, const std::string& inside = "") {
    Values values = with(values_of(operation, id), {{"body", inside}, {"id", std::to_string(id)}});
    if (operation.as<Add>()) values["hook"] = define_hook(operation, id);
    const std::string section = std::string(operation.keyword()) + (inside.empty() ? "" : "_scope");
    std::string code = template_of(operation).fill(section, values);
    for (std::size_t i = operation.as<Call>() ? operation.nested.size() : 0; i-- > 0;) {
      code = perform(operation.nested[i].operation, nested_id(id, i), code);
    }
    if (operation.as<Clone>() || operation.as<Drop>())
      values_["has_spare"] = flag(operation.as<Clone>());
    return code;
  }

  std::string guarded(const Operation& operation, OperationId id) {
    std::string code = perform(operation, id);
    const auto outcome = reproducer_.outcomes.find(id);
    if (outcome == reproducer_.outcomes.end()) return code;
    return common_.fill(outcome->second == Outcome::refused ? "refused" : "caught",
                        {{"body", code}});
  }

  [[nodiscard]] std::string check_section(bool has_operation) const {
    const Detail detail = reproducer_.detail;
    const bool needs_more =
        detail == Detail::leak || (has_operation && !values_.at("real_layers").empty());
    return "check_" +
           std::string(needs_more ? detail_names[static_cast<std::size_t>(detail)] : "log");
  }

  std::string step(OperationId id) {
    const Operation* operation = program_.find(id);
    std::string code = !operation                          ? common_.fill("destroy", values_)
                       : reproducer_.left_out.contains(id) ? ""
                                                           : guarded(*operation, id);
    const auto& [expected, if_removed] = reproducer_.checks[id];
    if (!expected) return code;
    Values values = with(
        operation ? values_of(*operation, id) : values_,
        {{"body", code},
         {"expected", list_of(*expected)},
         {"alternative", ""},
         {"is_call", flag(operation && operation->as<Call>())},
         {"in_any_order", flag(!operation || operation->as<Drop>() || operation->as<Clone>())}});
    if (const auto hook = reproducer_.indeterminate_hook; hook && if_removed) {
      const Operation& add = *program_.find(*hook);
      values["alternative"] = template_of(add).fill(
          "if_removed", with(values_of(add, *hook), {{"expected", list_of(*if_removed)}}));
    }
    return common_.fill(check_section(operation != nullptr), values);
  }

  const Reproducer& reproducer_;
  const Program& program_;
  ModuleTree tree_;
  /// One template for each registry, and one that has the definitions of both.
  std::vector<ExportTemplate> templates_;
  ExportTemplate common_;
  /// The values that every section may use.
  Values values_;
  std::map<ModuleId, std::string> places_;
  std::vector<std::string> shared_;
  std::vector<std::string> hooks_;
  std::size_t guards_ = 0;
  bool logs_attachments_ = false;
  bool calls_each_hook_once_ = false;
};

}  // namespace

std::optional<std::string> export_probes(const ExportRequest& request) {
  const auto write = [&](bool is_bare) {
    const Reproducer reproducer = make_reproducer(request, is_bare);
    return Writer(reproducer, request.subject.export_templates).script(request.heading());
  };
  auto script = write(false);
  const bool is_long =
      script && std::cmp_greater(std::ranges::count(*script, '\n'), max_test_lines);
  return request.is_test() && is_long && can_be_bare(request) ? write(true) : script;
}

}  // namespace hookproof
