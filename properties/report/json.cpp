#include <nlohmann/json.hpp>
#include <ostream>

#include "model/format.h"
#include "properties/report/describe.h"
#include "properties/report/report.h"
#include "properties/report/reproducer.h"
#include "properties/report/spell.h"

namespace hookproof {
namespace {

using Json = nlohmann::ordered_json;

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json(nullptr);
}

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
                     word(feature_name(flag.feature), add.shape.*flag.member);
                   }
                   word("around", add.shape.around != Around::none);
                   for (const Point point : throwing_points) {
                     if (add.shape.throws_at(point)) throws.push_back(point_name(point));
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
  return {
      {"id", id},
      {"kind", reproducer.left_out.contains(id) ? "skip" : action_names[operation.action.index()]},
      {"module", operation.module},
      {"name", name ? Json(*name) : Json()},
      {"flags", words},
      {"throws", throws},
      {"nested", nested},
      {"inward_calls", operation.as<Add>() ? operation.as<Add>()->shape.inward_calls() : 0},
      {"factor", factor(Site::pre, id)},
      {"input", call ? positional_of(call_input(id, call->kwargs)) : 0},
      {"ending", outcome == Outcome::done      ? ""
                 : outcome == Outcome::refused ? "refused"
                                               : "caught"}};
}

}  // namespace

std::string to_json(const Reproducer& reproducer) {
  Json modules = Json::array();
  const ModuleTree tree(reproducer.program.modules);
  for (ModuleId id = 0; id < tree.size(); ++id) {
    const Module& module = reproducer.program.modules[id];
    modules.push_back({{"path", format_path(reproducer.program.modules, id)},
                       {"kind", module_kind_names[static_cast<std::size_t>(module.kind)]},
                       {"root", !module.parent},
                       {"children", tree.children(id)},
                       {"factor", factor(Site::forward, id)}});
  }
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
                   {"modules", modules},
                   {"steps", steps},
                   {"doubtful_hook", hook_of(reproducer.doubtful_hook)},
                   {"leaked_hook", or_null(reproducer.leaked_hook)}};
  return whole.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void print_json(std::ostream& out, const Report& report) {
  Json findings = Json::array();
  for (const auto& [finding, source, file, known, follows] : report.findings) {
    findings.push_back({{"law", law_name(finding.law())},
                        {"known", known.has_value()},
                        {"known_as", or_null(known)},
                        {"follows", or_null(follows)},
                        {"flaky", finding.flaky},
                        {"message", describe_failure(source, finding.failure)},
                        {"program", format(finding.program)},
                        {"ops", finding.program.operations.size()},
                        {"file", or_null(file)},
                        {"cpu_seconds", finding.cpu_seconds}});
  }
  Json operations;
  for (std::size_t i = 0; i < action_names.size(); ++i) {
    operations[std::string(action_names[i])] = report.coverage.operations[i];
  }
  const Json whole{
      {"subject", report.subject},
      {"versions", report.versions},
      {"device", report.device},
      {"seed", or_null(report.seed)},
      {"profile",
       report.seed ? Json(profile_names[static_cast<std::size_t>(report.profile)]) : Json()},
      {"stats",
       {{"programs", report.programs},
        {"ops", report.coverage.total_operations()},
        {"cpu_seconds", report.cpu_seconds},
        {"ops_by_kind", operations},
        {"unspecified", report.coverage.unspecified},
        {"cut_short", report.cut_short.value_or(0)}}},
      {"expired", report.expired},
      {"findings", findings}};
  // A file's name need not be UTF-8.
  out << whole.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

}  // namespace hookproof
