// The syntax of every statement. docs/gradients.md and networks.md say what each means.
#include <stdexcept>

#include "model/program/statement.h"

namespace hookproof {
namespace {

using Choices = std::vector<std::string_view>;

Slot flag(std::string_view name) { return {.name = name}; }
Slot option(std::string_view name, Choices choices) {
  return {.name = name, .choices = std::move(choices)};
}

Slot constant(std::string_view name, bool positional = true) {
  return {.name = name, .positional = positional, .declared = Slot::Declared::constant};
}

Slot tensor(std::string_view name) {
  return {.name = name, .positional = true, .letters = "xyzuvw"};
}
Slot hook() { return {.name = "hook", .positional = true, .letters = "abcdefgh"}; }

std::vector<Syntax> autograd_syntax() {
  constexpr Family autograd = Family::autograd;
  const Slot removes{.name = "removes", .letters = hook().letters};
  return {
      {"mul", autograd, {tensor("result"), tensor("tensor"), tensor("other")}},
      {"sum", autograd, {tensor("result"), tensor("tensor"), tensor("other")}},
      {"view", autograd, {tensor("result"), tensor("tensor")}},
      {"apply", autograd, {tensor("result"), tensor("tensor"), flag("checkpoint")}, true},
      {"watch", autograd, {tensor("tensor"), hook(), flag("once"), flag("adds"), removes}},
      {"watch-weight", autograd, {hook()}, true},
      {"watch-module", autograd, {hook()}, true},
      {"inplace", autograd, {tensor("tensor")}},
      {"unwatch", autograd, {hook()}},
      {"pack", autograd, {option("by", {"copy", "host", "mutation"})}},
      {"endpack", autograd},
      {.keyword = "backward",
       .family = autograd,
       .slots = {tensor("tensor")},
       .is_read_only = true},
  };
}

std::vector<Syntax> compile_syntax() {
  constexpr Family compile = Family::compile;
  return {
      {"scale", compile, {tensor("result"), tensor("tensor")}},
      {"combine", compile, {tensor("result"), tensor("tensor"), tensor("other")}},
      {"layer", compile, {tensor("result"), tensor("tensor")}},
      {"tap",
       compile,
       {tensor("tensor"), option("on", {"local", "input", "attribute", "subscript"}),
        flag("closure")}},
      {"if", compile, {flag("dynamic")}},
      {"else", compile},
      {"for", compile},
      {"while", compile, {flag("dynamic")}},
      {"with", compile},
      {"try", compile},
      {"end", compile},
      {"hook", compile, {hook(), option("at", {"post", "pre"}), flag("inner")}},
      {.keyword = "compile",
       .family = compile,
       .slots = {flag("whole"), flag("function")},
       .is_read_only = true},
      {"unhook", compile, {hook()}},
      {.keyword = "evaluate", .family = compile, .slots = {flag("negative")}, .is_read_only = true},
      {"guard", compile},
  };
}

/// Returns nothing for a number past the last line.
std::optional<Syntax> syntax_of(NetworkLine line) {
  enum Use : std::uint8_t { changes = 0, observes = 1, edits = 2, for_twins = 4, undrawn = 8 };
  const auto row = [&](std::string_view keyword, std::vector<Slot> slots, int use = changes) {
    return Syntax{.keyword = keyword,
                  .family = Family::network,
                  .slots = std::move(slots),
                  .is_read_only = (use & observes) != 0,
                  .is_edit = (use & edits) != 0,
                  .is_for_twins = (use & for_twins) != 0,
                  .is_drawn = (use & (for_twins | undrawn)) == 0,
                  .network_line = line};
  };
  const auto choice = [](std::string_view name, Choices choices) {
    return Slot{.name = name, .positional = true, .choices = std::move(choices)};
  };
  const Slot toggle = constant("toggle");
  const Slot call = constant("call");
  const Slot options{.name = "options", .declared = Slot::Declared::options};
  // How many boundaries a thread passes before the other thread goes on.
  const Choices boundaries{"1",  "2",  "3",  "4",  "5",  "6",  "8",  "10",  "12", "16",
                           "20", "24", "32", "40", "48", "64", "96", "128", "256"};
  const Slot first = option("first", boundaries);
  const Slot second = option("second", boundaries);
  // The oracle sets this, so that a call's random inputs change from one line to the next.
  const Slot inputs = option("inputs", {"0", "1", "2"});
  const Slot writer = option("by", {"fill", "pointer", "set-data", "load"});
  const Slot optimizer = option("by", {"adamw", "adagrad", "rmsprop"});

  using enum NetworkLine;
  switch (line) {
    case enable: return row("enable", {toggle, options});
    case disable: return row("disable", {toggle});
    case cycle: return row("cycle", {toggle, options});
    case probe:
      return row("probe", {hook(), constant("module"), constant("via", false), flag("prepend")});
    case unprobe: return row("unprobe", {hook()});
    case clone: return row("clone", {flag("saved"), flag("restart")});
    case swap: return row("swap", {});
    case load: return row("load", {});
    case overlap: return row("overlap", {call, constant("other"), first, second});
    case raise: return row("raise", {call, constant("in", false), inputs});
    case run: return row("run", {call, inputs}, observes);
    case train: return row("train", {call, inputs}, observes);
    case repeat: return row("repeat", {call, flag("long"), flag("steps"), inputs}, observes);
    case inspect: return row("inspect", {}, observes);
    case save: return row("save", {flag("pretrained")}, observes);
    case insist: return row("insist", {}, undrawn);
    case configure: return row("configure", {options});
    case forward: return row("forward", {call, flag("nosync"), inputs});
    case backward: return row("backward", {});
    case clip: return row("clip", {});
    // The oracle sets `plain` where the declared optimizer might magnify a rounding error.
    case step: return row("step", {flag("keep"), flag("plain")});
    case clear: return row("clear", {flag("zeros")});
    case resume: return row("resume", {});
    case copy: return row("copy", {}, edits | observes);
    case write: return row("write", {flag("data"), flag("zeros"), writer}, edits);
    case to: return row("to", {choice("target", {"double", "float", "device", "host"})}, edits);
    case mode: return row("mode", {choice("mode", {"train", "eval"})}, edits);
    case read: return row("read", {}, edits | observes);
    case fit: return row("fit", {call, optimizer}, edits);
    case inference: return row("inference", {choice("inference", {"on", "off", "always"})}, edits);
    case overlap_copies: return row("overlap-copies", {first, second}, edits | observes);
    case both: return row("both", {call, constant("other")}, for_twins);
    case imitate: return row("imitate", {toggle, options}, for_twins);
    case place: return row("place", {flag("back"), flag("bare")}, for_twins);
    case renew:
      return row("renew", {option("shaken", {"0", "1", "2", "3", "4", "5", "6"})}, for_twins);
    case forget: return row("forget", {flag("keep")}, for_twins);
  }
  return std::nullopt;
}

}  // namespace

std::span<const Syntax> syntaxes() {
  static const std::vector<Syntax> all = [] {
    std::vector<Syntax> table = autograd_syntax();
    for (const Syntax& row : compile_syntax()) table.push_back(row);
    for (int line = 0; const auto row = syntax_of(static_cast<NetworkLine>(line)); ++line)
      table.push_back(*row);
    if (table.size() > max_syntaxes) throw std::logic_error("max_syntaxes is too small");
    return table;
  }();
  return all;
}

}  // namespace hookproof
