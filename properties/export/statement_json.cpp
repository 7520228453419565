// Programs and reproducers as JSON, which the Python package spells as code.
#include "model/text/format.h"
#include "properties/report/json.h"
#include "properties/export/reproducer.h"
#include "properties/report/spell.h"

namespace hookproof {
namespace {

Json describe(const Reproducer& reproducer, const Operation& operation, OperationId id) {
  Json words = Json::array();
  Json throws = Json::array();
  const auto word = [&](std::string_view name, bool present) {
    if (present) words.push_back(name);
  };
  word("second", operation.second());
  std::visit(
      Overloaded{[&](const Add& add) {
                   for (const Flag& flag : flags) {
                     word(feature_name(flag.feature), add.spec.*flag.member);
                   }
                   word("around", add.spec.around != Around::none);
                   for (const Point point : throwing_points) {
                     if (add.spec.throws_at(point)) throws.push_back(point_name(point));
                   }
                 },
                 [&](const Remove& remove) { word("recurse", remove.recurse); },
                 [&](const Reset& reset) { word("recurse", reset.recurse); },
                 [&](const Call& call) { word("kwargs", call.kwargs); },
                 [&](const Grad& grad) { word("on", grad.on); },
                 [&](const Clone& clone) { word("saved", clone.saved); }, [](const auto&) {}},
      operation.action);
  Json nested = Json::array();
  for (std::size_t i = 0; i < operation.nested.size(); ++i) {
    const auto& [point, inner] = operation.nested[i];
    if (reproducer.left_out.contains(nested_id(id, i))) continue;
    nested.push_back({point_name(point), describe(reproducer, inner, nested_id(id, i))});
  }
  const std::string* name =
      operation.hook_name() ? operation.hook_name() : operation.context_name();
  const Outcome outcome = reproducer.outcome_of(id);
  const Call* call = operation.as<Call>();
  return {{"id", id},
          {"kind", reproducer.left_out.contains(id) ? "skip" : operation.keyword()},
          {"module", operation.module},
          {"name", name ? Json(*name) : Json()},
          {"flags", words},
          {"throws", throws},
          {"nested", nested},
          {"inward_calls", operation.as<Add>() ? operation.as<Add>()->spec.inward_calls() : 0},
          {"factor", factor(Site::pre, id)},
          {"input", call ? positional_of(call_input(id, call->kwargs)) : 0},
          {"ending", outcome == Outcome::done      ? ""
                     : outcome == Outcome::refused ? "refused"
                                                   : "caught"}};
}

Json describe(const std::vector<Module>& declared) {
  Json modules = Json::array();
  const ModuleTree tree(declared);
  const auto ties = ties_of(declared);
  for (ModuleId id = 0; id < tree.size(); ++id) {
    const Module& module = declared[id];
    modules.push_back(
        {{"path", format_path(declared, id)},
         {"real", !module.shares},
         {"ties", ties[id]},
         {"tied",
          module.tie ? Json{module.parent.value_or(0), module.shares.value_or(0)} : Json::array()},
         {"kind", kind_name(module.kind)},
         {"root", !module.parent},
         {"children", tree.children(id)},
         {"factor", factor(Site::forward, id)}});
  }
  return modules;
}

Json describe(const Statement& statement, ModuleId module) {
  Json words = Json::object();
  for (std::size_t i = 0; i < statement.words.size(); ++i) {
    words[std::string(statement.syntax().slots[i].name)] = statement.words[i];
  }
  return {{"keyword", statement.syntax().keyword}, {"module", module}, {"words", words}};
}

}  // namespace

std::string to_json(const std::vector<Module>& modules) { return text_of(describe(modules)); }

std::string to_json(const Statement& statement, ModuleId module) {
  return text_of(describe(statement, module));
}

std::string to_json(const LineReproducer& reproducer) {
  const auto lines = [](const std::vector<Operation>& operations) {
    Json described = Json::array();
    for (const Operation& line : operations) {
      described.push_back(describe(*line.as<Statement>(), line.module));
    }
    return described;
  };
  Json observations = Json::array();
  for (const auto& [kind, about, value] : reproducer.expected.observations) {
    if (kind == reproducer.kind) observations.push_back({kind, about, value});
  }
  return text_of({{"heading", reproducer.heading},
                  {"device", reproducer.device},
                  {"family", static_cast<int>(reproducer.program.family())},
                  {"modules", describe(reproducer.program.modules)},
                  {"lines", lines(reproducer.program.operations)},
                  {"twin", lines(reproducer.twin)},
                  {"kind", reproducer.kind},
                  {"facts", observations},
                  {"refused", reproducer.expected.outcome == Outcome::refused},
                  {"closes", reproducer.closes}});
}

std::string to_json(const Reproducer& reproducer) {
  Json steps = Json::array();
  for (OperationId id = 0; id < reproducer.checks.size(); ++id) {
    const Operation* operation = reproducer.program.find(id);
    const Check& check = reproducer.checks[id];
    steps.push_back({{"operation", operation ? describe(reproducer, *operation, id) : Json()},
                     {"expected", or_null(check.expected)},
                     {"if_removed", or_null(check.if_removed)}});
  }
  const auto hook_of = [&](const std::optional<HookId>& hook) {
    return hook ? describe(reproducer, *reproducer.program.find(*hook), *hook) : Json();
  };
  const Json whole{{"heading", reproducer.heading},
                   {"detail", detail_names[static_cast<std::size_t>(reproducer.detail)]},
                   {"modules", describe(reproducer.program.modules)},
                   {"steps", steps},
                   {"doubtful_hook", hook_of(reproducer.indeterminate_hook)},
                   {"leaked_hook", or_null(reproducer.leaked_hook)}};
  return text_of(whole);
}

}  // namespace hookproof
