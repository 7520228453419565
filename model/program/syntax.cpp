// The syntax of every statement. docs/devices.md, gradients.md and networks.md say what each means.
#include <stdexcept>

#include "model/program/statement.h"

namespace hookproof {
namespace {

using Choices = std::vector<std::string_view>;

Slot flag(std::string_view name) { return {.name = name}; }
Slot device_flag(std::string_view name) { return {.name = name, .accelerated = true}; }
Slot option(std::string_view name, Choices choices) {
  return {.name = name, .choices = std::move(choices)};
}

Slot constant(std::string_view name, bool positional = true) {
  return {.name = name, .positional = positional, .declared = Slot::Declared::constant};
}

std::vector<Syntax> stock_syntax() {
  using enum Syntax::Needs;
  constexpr Family stock = Family::stock;
  const Slot block{.name = "block", .positional = true, .choices = {"0", "1", "2", "3"}};
  return {
      {.keyword = "place", .family = stock, .accelerated = true},
      {.keyword = "enable align",
       .family = stock,
       .slots = {flag("offload"), option("spelling", {"device", "index", "type"}), flag("mixed"),
                 flag("split")},
       .accelerated = true,
       .needs = tree},
      {"enable groups",
       stock,
       {flag("leaf"), option("size", {"1", "2", "3"}), device_flag("stream"), device_flag("record"),
        flag("disk")}},
      {"enable cast", stock},
      {.keyword = "enable cache",
       .family = stock,
       .slots = {constant("method", false), flag("direct")},
       .needs = network},
      {.keyword = "enable skip",
       .family = stock,
       .slots = {block, option("part", {"whole", "feed-forward", "attention"})},
       .needs = network},
      {"disable align", stock},
      {"disable groups", stock},
      {"disable cast", stock},
      {"disable cache", stock},
      {"disable skip", stock},
      {.keyword = "omit", .family = stock, .names_module = true, .needs = tree},
      {.keyword = "reenter", .family = stock, .names_module = true, .needs = tree},
      {.keyword = "raise", .family = stock, .names_module = true},
      {.keyword = "run",
       .family = stock,
       .slots = {option("steps", {"1", "2", "3", "4", "5"}), flag("guided"), flag("reversed")},
       .is_read_only = true},
      {.keyword = "inspect", .family = stock, .is_read_only = true},
  };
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

std::vector<Syntax> network_syntax() {
  constexpr Family network = Family::network;
  const Slot options{.name = "options", .declared = Slot::Declared::options};
  const auto observing = [](std::string_view keyword, std::vector<Slot> slots) {
    return Syntax{keyword, network, std::move(slots), false, true};
  };
  const auto choice = [](std::string_view name, Choices choices) {
    return Slot{.name = name, .positional = true, .choices = std::move(choices)};
  };
  const auto edit = [](Syntax syntax) {
    syntax.is_edit = true;
    return syntax;
  };
  // How many boundaries a thread passes before the other thread goes on.
  const Choices boundaries{"1",  "2",  "3",  "4",  "5",  "6",  "8",  "10",  "12", "16",
                           "20", "24", "32", "40", "48", "64", "96", "128", "256"};
  return {
      {"enable", network, {constant("toggle"), options}},
      {"disable", network, {constant("toggle")}},
      {"cycle", network, {constant("toggle"), options}},
      {"probe", network, {hook(), constant("module"), constant("via", false), flag("prepend")}},
      {"unprobe", network, {hook()}},
      {"clone", network, {flag("saved"), flag("restart")}},
      {"swap", network},
      {"load", network},
      {"overlap",
       network,
       {constant("call"), constant("other"), option("first", boundaries),
        option("second", boundaries)}},
      {"raise", network, {constant("call"), constant("in", false)}},
      observing("run", {constant("call")}),
      observing("train", {constant("call")}),
      observing("repeat", {constant("call")}),
      observing("inspect", {}),
      observing("save", {flag("pretrained")}),
      edit(observing("copy", {})),
      edit({"step", network}),
      edit({"write",
            network,
            {flag("data"), flag("zeros"), option("by", {"fill", "pointer", "set-data", "load"})}}),
      edit({"to", network, {choice("target", {"double", "float", "device", "host"})}}),
      edit({"mode", network, {choice("mode", {"train", "eval"})}}),
      edit(observing("read", {})),
      edit({"fit", network, {constant("call"), option("by", {"adamw", "adagrad", "rmsprop"})}}),
      edit({"inference", network, {choice("inference", {"on", "off", "always"})}}),
      edit(
          observing("overlap-copies", {option("first", boundaries), option("second", boundaries)})),
      // Makes the two calls of an `overlap`, one after the other.
      {.keyword = "both",
       .family = network,
       .slots = {constant("call"), constant("other")},
       .is_for_twins = true},
      // Uses the toggle's `reference` in place of its `enable`.
      {.keyword = "imitate",
       .family = network,
       .slots = {constant("toggle"), options},
       .is_for_twins = true},
      // Moves the model to the accelerator, or back. Its gradients go with it, or are discarded.
      {.keyword = "place",
       .family = network,
       .slots = {flag("back"), flag("bare")},
       .is_for_twins = true},
      // Goes on with a fresh build, which gets the buffers that calls have updated.
      {.keyword = "renew", .family = network, .is_for_twins = true},
  };
}

}  // namespace

std::span<const Syntax> syntaxes() {
  static const std::vector<Syntax> all = [] {
    std::vector<Syntax> table = stock_syntax();
    for (const auto& more : {autograd_syntax(), compile_syntax(), network_syntax()}) {
      table.insert(table.end(), more.begin(), more.end());
    }
    if (table.size() > max_syntaxes) throw std::logic_error("max_syntaxes is too small");
    return table;
  }();
  return all;
}

}  // namespace hookproof
