#include "properties/subjects/network/describe.h"

#include <algorithm>

#include "properties/subjects/network/examine.h"

namespace hookproof {
namespace {

void check_name(const std::string& name) {
  const auto is_syntax = [](unsigned char c) {
    return c <= ' ' ||
           std::string_view("()#=").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (name.empty() || std::ranges::any_of(name, is_syntax))
    reject("the name '" + name + "' must be one word, without any of ( ) # and =.");
}

/// Returns the kind of observation for a word of `leaves`.
std::string kind_left(const std::string& word, const std::string& toggle) {
  static const std::map<std::string, std::string> kinds{
      {"outputs", "output"}, {"weights", "weight"},     {"devices", "device"},
      {"types", "type"},     {"training", "mode"},      {"requires_grad", "requires_grad"},
      {"hooks", "hooks"},    {"memory", "more-memory"}, {"ties", "tie"}};
  if (kinds.contains(word)) return kinds.at(word);
  std::string choices;
  for (const auto& [choice, kind] : kinds) choices += (choices.empty() ? "" : ", ") + choice;
  reject("the toggle " + toggle + " leaves '" + word + "', which is not checked. Choose from " +
         choices + ".");
}

ToggleInfo describe_toggle(const std::string& name, const Toggle<detail::AnyModel>& toggle) {
  check_name(name);
  const ToggleOptions& options = toggle.options;
  ToggleInfo info{.name = name,
                  .title = name,
                  .changes_output = options.changes_output || toggle.reference,
                  .has_reference = !!toggle.reference,
                  .moves = options.moves || options.offloads,
                  .offloads_parameters = options.offloads,
                  .trains = options.trains,
                  .allows_threads = options.threads,
                  .needs = {options.needs.begin(), options.needs.end()},
                  .excludes = {options.excludes.begin(), options.excludes.end()},
                  .tolerance = {options.rtol, options.atol},
                  .saves = true,
                  .loads = true};
  for (const auto& [option, choices] : options.choices) {
    if (choices.empty() || !toggle.enable_with)
      reject("the option " + option + " of " + name + " needs choices, and an `enable_with`.");
    check_name(option);
    std::ranges::for_each(choices, check_name);
    info.options.push_back({option, choices});
  }
  for (const std::string& word : options.leaves) info.leaves.insert(kind_left(word, name));
  return info;
}

}  // namespace

NetworkInfo describe(const Network<detail::AnyModel>& declared) {
  // LibTorch's copy of a module has no hooks, so a copy would not be the same model.
  NetworkInfo info{.blocks = {"root"},
                   .can_clone = false,
                   .can_save = declared.is_edited,
                   .allows_threads = declared.threads,
                   .is_edited = declared.is_edited};
  for (const auto& [name, toggle] : declared.toggles)
    info.toggles.push_back(describe_toggle(name, toggle));
  for (const auto& [name, call] : declared.calls) {
    check_name(name);
    info.calls.push_back({name});
  }
  return info;
}

void offer_probes(NetworkInfo& info) {
  if (info.blocks.empty()) {
    info.blocks = {"root"};
  } else {
    info.registries.push_back({"hookchain", {{Feature::pre, Feature::post}, {}}});
  }
  info.modules = {info.blocks.begin(), info.blocks.end()};
}

}  // namespace hookproof
