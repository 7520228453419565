#include "model/oracles/oracle.h"

#include <algorithm>

namespace hookproof {

std::unique_ptr<Oracle> make_oracle(const Program& program, const Rules& rules) {
  switch (program.family()) {
    case Family::autograd: return make_autograd_oracle(program, rules);
    case Family::compile: return make_compile_oracle(program, rules);
    case Family::network: return make_network_oracle(program, rules);
    case Family::hooks: break;
  }
  throw std::logic_error("the probe hooks have no oracle");
}

void add_tags(const Statement& statement, std::string_view prefix, Tags& tags) {
  const auto add = [&](std::string_view word) { tags.insert(std::string(prefix).append(word)); };
  const Syntax& syntax = statement.syntax();
  add(syntax.keyword);
  for (std::size_t i = 0; i < syntax.slots.size(); ++i) {
    const Slot& slot = syntax.slots[i];
    if (slot.declared != Slot::Declared::no) {
      std::ranges::for_each(split(statement.words[i]), add);
      continue;
    }
    if (statement.words[i] != slot.default_word()) add(slot.name);
    if (!slot.choices.empty()) add(std::string(slot.name) + "=" + statement.words[i]);
  }
}

bool is_tag(Family family, std::string_view tag) {
  if (family == Family::network) return !tag.empty();
  const std::vector<std::string_view> listed = split(info_of(family).trigger_tags);
  const std::string_view prefix = tag.substr(0, tag.find(':') + 1);
  if (prefix.empty() && std::ranges::count(listed, tag) > 0) return true;
  if (std::ranges::count(listed, prefix) > 0) tag.remove_prefix(prefix.size());
  Tags words;
  for (const Syntax& syntax : syntaxes()) {
    if (syntax.family != family) continue;
    add_tags(Statement(syntax.keyword), "", words);
    words.merge(options_of(syntax));
  }
  return words.contains(tag);
}

}  // namespace hookproof
