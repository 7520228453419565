#include "properties/engine/generate_statements.h"

namespace hookproof {

StatementDice::StatementDice(Dice& dice, const Rules& rules) : dice_(dice), rules_(rules) {
  for (const Form& form : forms()) {
    auto& chances = chances_.emplace_back();
    for (const Slot& slot : form.slots) {
      // Streams, and the steps after the first, are where most of the machinery is.
      const bool matters = slot.accelerated || slot.name == "steps";
      chances.push_back(matters          ? dice.pick({0, 80, 100, 100})
                        : slot.is_flag() ? dice.pick({0, 0, 50, 100})
                                         : dice.pick({0, 70, 100}));
    }
  }
}

bool StatementDice::can(std::string_view keyword) const {
  return !lacking({0, Statement(keyword)}, rules_);
}

Statement StatementDice::draw(std::string_view keyword,
                              std::initializer_list<std::string> operands) {
  Statement statement(keyword, operands);
  for (std::size_t i = 0; i < statement.words.size(); ++i) {
    const Slot& slot = statement.form().slots[i];
    if (slot.is_name() || !(slot.positional || dice_.percent(chances_[statement.index][i])))
      continue;
    statement.words[i] = slot.is_flag() ? slot.name : dice_.pick(slot.choices);
    if (lacking({0, statement}, rules_)) statement.words[i] = slot.usual();
  }
  return statement;
}

}  // namespace hookproof
