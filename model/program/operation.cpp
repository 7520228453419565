#include "model/program/operation.h"

#include <utility>

namespace hookproof {
namespace {

template <class Op>
auto* hook_name_in(Op& operation) {
  auto* add = std::get_if<Add>(&operation.action);
  auto* remove = std::get_if<Remove>(&operation.action);
  if (add) return &add->name;
  return remove ? &remove->name : nullptr;
}

template <class Op>
auto* context_name_in(Op& operation) {
  auto* context = std::get_if<Context>(&operation.action);
  return context && context->name ? &*context->name : nullptr;
}

template <class Op>
auto* second_in(Op& operation) {
  if (auto* add = std::get_if<Add>(&operation.action)) return &add->spec.second;
  if (auto* remove = std::get_if<Remove>(&operation.action)) return &remove->second;
  auto* list = std::get_if<List>(&operation.action);
  return list ? &list->second : nullptr;
}

unsigned bit(Point point) { return 1U << static_cast<unsigned>(point); }

}  // namespace

int HookSpec::inward_calls() const {
  if (around == Around::skip) return 0;
  return around == Around::twice ? 2 : 1;
}

bool HookSpec::has(Point point) const {
  HookSpec with = *this;
  with.include(point);
  return with == *this;
}

void HookSpec::include(Point point) {
  pre = pre || point == Point::pre;
  post = post || point == Point::post;
  always = always || point == Point::unwind;
  if (point == Point::around && around == Around::none) around = Around::once;
}

bool HookSpec::throws_at(Point point) const { return (throws & bit(point)) != 0; }

void HookSpec::set_throw(Point point, bool on) {
  throws = static_cast<std::uint8_t>(on ? throws | bit(point) : throws & ~bit(point));
  if (on) include(point);
}

Operation::Operation(ModuleId target, Action what) : module(target), action(std::move(what)) {}

bool Operation::operator==(const Operation&) const = default;
const std::string* Operation::hook_name() const { return hook_name_in(*this); }
std::string* Operation::hook_name() { return hook_name_in(*this); }
const std::string* Operation::context_name() const { return context_name_in(*this); }
std::string* Operation::context_name() { return context_name_in(*this); }

std::string_view Operation::keyword() const {
  const auto* statement = as<Statement>();
  return statement ? statement->syntax().keyword : operation_keywords[action.index()];
}

Family Operation::family() const {
  const auto* statement = as<Statement>();
  return statement ? statement->syntax().family : Family::hooks;
}

bool Operation::names_module() const {
  const auto* statement = as<Statement>();
  return statement ? statement->syntax().names_module
                   : action_infos[action.index()].reach != Reach::none;
}

bool Operation::is_read_only() const {
  const auto* statement = as<Statement>();
  return statement ? statement->syntax().is_read_only : action_infos[action.index()].is_read_only;
}

bool Operation::recursive() const {
  if (const auto* remove = as<Remove>()) return remove->recurse;
  if (const auto* reset = as<Reset>()) return reset->recurse;
  return !as<Statement>() && action_infos[action.index()].reach == Reach::tree;
}

bool Operation::second() const {
  const bool* second = second_in(*this);
  return second && *second;
}

void Operation::set_second(bool second) {
  if (bool* flag = second_in(*this)) *flag = second;
}

Action default_action(std::size_t index) {
  static const auto actions = for_each_kind([](auto kind) { return Action(kind); });
  return actions.at(index);
}

bool registers_hook(std::string_view keyword) {
  return keyword == "add" || keyword == "tap" || keyword == "hook" || keyword == "pack" ||
         keyword == "probe" || keyword == "cycle" || keyword.starts_with("watch") ||
         keyword.starts_with("enable");
}

}  // namespace hookproof
