#include "properties/engine/generate/parts.h"

namespace hookproof {

StatementGenerator::StatementGenerator(Random& random, const Rules& rules)
    : random_(random), rules_(rules) {
  for (const Syntax& syntax : syntaxes()) {
    auto& chances = chances_.emplace_back();
    if (syntax.family == Family::network) continue;
    for (const Slot& slot : syntax.slots) {
      chances.push_back(slot.is_flag() ? random.pick({0, 0, 50, 100}) : random.pick({0, 70, 100}));
    }
  }
}

bool StatementGenerator::can(std::string_view keyword) const {
  return !lacking({0, Statement(keyword)}, rules_);
}

Statement StatementGenerator::draw(std::string_view keyword,
                                   std::initializer_list<std::string> operands) {
  Statement statement(keyword, operands);
  for (std::size_t i = 0; i < statement.words.size(); ++i) {
    const Slot& slot = statement.syntax().slots[i];
    if (slot.is_name() || !random_.percent(chances_[statement.index][i])) continue;
    statement.words[i] = slot.is_flag() ? slot.name : random_.pick(slot.choices);
    if (lacking({0, statement}, rules_)) statement.words[i] = slot.default_word();
  }
  return statement;
}

}  // namespace hookproof
