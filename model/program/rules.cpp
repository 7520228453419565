#include "model/program/rules.h"

#include <algorithm>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

namespace hookproof {
namespace {

std::size_t choose(std::string_view what, std::string_view name,
                   std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, name);
  if (found != choices.end()) return static_cast<std::size_t>(found - choices.begin());
  throw std::invalid_argument("unknown " + std::string(what) + " '" + std::string(name) +
                              "'; expected one of " + joined(choices));
}

template <class Row>
const Row& row_named(std::string_view what, std::string_view name, const std::vector<Row>& rows) {
  std::vector<std::string_view> names(rows.size());
  std::ranges::transform(rows, names.begin(), &Row::name);
  return rows[choose(what, name, names)];
}

struct Field {
  std::string_view name;
  std::vector<std::string_view> values;
  void (*set)(Dialect&, std::size_t);
};

template <auto member>
void set_member(Dialect& dialect, std::size_t value) {
  dialect.*member = static_cast<std::remove_reference_t<decltype(dialect.*member)>>(value);
}

std::optional<std::string_view> lacking_word(const Statement& line, const Rules& rules,
                                             std::string_view network_name) {
  if (line.syntax().family != Family::network)
    return rules.statements ? missing_word(line, rules.statements->words) : line.syntax().keyword;
  const NetworkInfo* network = rules.network(network_name);
  if (!network) return a_network;
  if (const auto word = unknown_word(line, *network)) return word;
  if (line.has("toggle") && !rules.can_enable(*network->toggle(line["toggle"]), *network))
    return an_accelerator;
  return std::nullopt;
}

/// Returns the first feature that a probe-hook operation, or one nested in it, needs and lacks.
std::optional<std::string_view> lacking_feature(const Operation& operation, const Rules& rules) {
  const Features& features = rules.of(operation.second()).features;
  std::optional<std::string_view> missing;
  const auto need = [&](Feature feature, bool needed = true) {
    if (needed && !missing && !features.has(feature)) missing = feature_name(feature);
  };
  if (const auto feature = action_infos[operation.action.index()].needs) need(*feature);
  std::visit(Overloaded{
                 [&](const Add& add) {
                   const HookSpec& spec = add.spec;
                   for (const Flag& flag : flags) need(flag.feature, spec.*flag.member);
                   need(Feature::around, spec.around != Around::none);
                   need(Feature::exceptions, spec.throws != 0);
                   need(Feature::attach,
                        spec.throws_at(Point::attach) || spec.throws_at(Point::detach));
                   need(Feature::failing_detach, spec.throws_at(Point::detach));
                 },
                 [&](const Remove& remove) { need(Feature::recurse, remove.recurse); },
                 [&](const Reset& reset) { need(Feature::recurse, reset.recurse); },
                 [&](const Call& call) { need(Feature::kwargs, call.kwargs); },
                 [&](const Clone& clone) { need(Feature::pickle, clone.saved); },
                 [](const Context&) {},
                 [](const List&) {},
                 [](const Grad&) {},
                 [](const Statement&) {},
                 [](const WithoutFields auto&) {},
             },
             operation.action);
  for (const Nested& nested : operation.nested) {
    if (nested.point != Point::scope) {
      need(Feature::reactions);
      need(Feature::attach, nested.point == Point::attach || nested.point == Point::detach);
    } else if (nested.operation.as<Context>()) {
      need(Feature::context_scope);
    } else if (!missing && !rules.of(nested.operation.second()).features.has(Feature::hook_scope)) {
      missing = feature_name(Feature::hook_scope);
    }
    if (!missing) missing = lacking(nested.operation, rules);
  }
  return missing;
}

/// Whether a subject's Capabilities may have the word.
bool is_word(std::string_view word) {
  static const Words all = [] {
    Words words{"sharing", "ties"};
    for (const Syntax& syntax : syntaxes()) {
      words.emplace(syntax.keyword);
      words.merge(options_of(syntax));
    }
    return words;
  }();
  return all.contains(word);
}

}  // namespace

bool Rules::knows(std::string_view word) const {
  if (!is_word(word)) throw std::logic_error("no subject can know the word " + std::string(word));
  return statements && statements->words.contains(word);
}

const NetworkInfo* Rules::network(std::string_view name) const {
  const auto found = std::ranges::find(networks(), name, &NetworkInfo::name);
  return found == networks().end() ? nullptr : &*found;
}

bool Rules::can_enable(const ToggleInfo& toggle, const NetworkInfo& network) const {
  return accelerator ||
         std::ranges::none_of(network.with_needs(toggle), &ToggleInfo::needs_accelerator);
}

Feature feature_named(std::string_view name) {
  return static_cast<Feature>(choose("feature", name, feature_names));
}

void set_dialect_field(Dialect& dialect, std::string_view field, std::string_view value) {
  static const std::vector<Field> fields{
      {"order", {"nested", "flat"}, set_member<&Dialect::order>},
      {"duplicate", {"refused", "stacks"}, set_member<&Dialect::duplicate>},
      {"removal", {"by_name", "all"}, set_member<&Dialect::removal>},
      {"append", {"plain", "reattaches"}, set_member<&Dialect::append>},
      {"edits", {"snapshot", "per_phase", "live", "unspecified"}, set_member<&Dialect::edits>},
      {"detach", {"at_once", "deferred"}, set_member<&Dialect::detach>},
      {"copy", {"hooked", "bare"}, set_member<&Dialect::copy>},
      {"reset", {"clears", "keeps"}, set_member<&Dialect::reset>},
      {"teardown", {"silent", "detaches"}, set_member<&Dialect::teardown>}};
  const Field& chosen = row_named("dialect field", field, fields);
  chosen.set(dialect, choose(field, value, chosen.values));
}

void set_dialect_flag(StatementDialect& dialect, std::string_view flag) {
  struct Row {
    std::string_view name;
    bool StatementDialect::* member;
  };
  static const std::vector<Row> rows{
      {"scopes-do-not-nest", &StatementDialect::scopes_do_not_nest},
      {"hooked-output-is-fixed", &StatementDialect::hooked_output_is_fixed},
      {"change-consumes-view", &StatementDialect::change_consumes_view},
      {"view-hooks-stay-behind", &StatementDialect::view_hooks_stay_behind},
      {"removal-is-live", &StatementDialect::removal_is_live},
      {"adding-is-live", &StatementDialect::adding_is_live},
      {"whole-refuses-taps", &StatementDialect::whole_refuses_taps},
      {"whole-traces-once", &StatementDialect::whole_traces_once},
      {"empty-tables-are-unguarded", &StatementDialect::empty_tables_are_unguarded},
  };
  dialect.*row_named("dialect", flag, rows).member = true;
}

std::optional<std::string> contradiction(const Capabilities& capabilities) {
  const auto unknown = std::ranges::find_if_not(capabilities.words, is_word);
  if (unknown == capabilities.words.end()) return std::nullopt;
  return "no statement has the word '" + *unknown + "'";
}

std::optional<std::string> contradiction(const Traits& traits) {
  using enum Feature;
  const auto has = [&](Feature feature) { return traits.features.has(feature); };
  const auto blame = [](Feature feature, std::string_view need) {
    return "the feature '" + std::string(feature_name(feature)) + "' needs " + std::string(need);
  };
  if (!has(pre) && !has(around) && !has(post)) return "it needs the feature pre, around or post";
  const bool flat = traits.dialect.order == Dialect::Order::flat;
  if (flat && has(around)) return blame(around, "the order 'nested'");
  for (const Feature feature : {prepend, global}) {
    if (!flat && has(feature)) return blame(feature, "the order 'flat'");
  }
  if (has(find) && traits.dialect.duplicate == Dialect::Duplicate::stacks) {
    return blame(find, "duplicates to be refused");
  }
  for (const auto& [feature, needed] : {std::pair{find, list},
                                        {failing_detach, list},
                                        {failing_detach, attach},
                                        {failing_detach, exceptions},
                                        {context_scope, state},
                                        {nograd, grad},
                                        {pickle, clone},
                                        {pickle_hooks, pickle}}) {
    if (has(feature) && !has(needed)) {
      return blame(feature, "the feature '" + std::string(feature_name(needed)) + "'");
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> lacking(const Operation& operation, const Rules& rules,
                                        std::string_view network) {
  if (const auto* line = operation.as<Statement>()) return lacking_word(*line, rules, network);
  if (operation.second() && !rules.second) return "second";
  if (rules.statements && !has_probes(rules)) return operation.keyword();
  return lacking_feature(operation, rules);
}

std::optional<std::string_view> lacking(const Module& module, const Program& program,
                                        const Rules& rules) {
  if (program.family() == Family::network) {
    const NetworkInfo* network = rules.network_of(program);
    return !network || network->takes_tree ? std::nullopt : std::optional("module");
  }
  if (!module.shares) return std::nullopt;
  const Feature feature = module.tie ? Feature::ties : Feature::sharing;
  const bool has =
      program.family() == Family::hooks ? rules.has(feature) : rules.knows(feature_name(feature));
  return has ? std::nullopt : std::optional(feature_name(feature));
}

bool has_probes(const Rules& rules) {
  return rules.has(Feature::pre) || rules.has(Feature::around) || rules.has(Feature::post);
}

bool enables_toggle_that(bool ToggleInfo::* holds, const Program& program,
                         const NetworkInfo& network) {
  return std::ranges::any_of(program.operations, [&](const Operation& operation) {
    const Statement& line = *operation.as<Statement>();
    const ToggleInfo* toggle = network.toggle(line["toggle"]);
    return toggle && toggle->*holds && !line.is(NetworkLine::disable);
  });
}

std::size_t Rules::ranks_of(const Program& program) const {
  const NetworkInfo* its = network_of(program);
  if (!its) return 1;
  return its->is_always_on_ranks || enables_toggle_that(&ToggleInfo::synchronises, program, *its)
             ? its->ranks
             : 1;
}

bool Rules::ranks_share_inputs(const Program& program) const {
  const NetworkInfo* its = network_of(program);
  return ranks_of(program) > 1 &&
         (its->has_hidden_state || enables_toggle_that(&ToggleInfo::has_state, program, *its));
}

}  // namespace hookproof
