// Programs for the compile profile: a forward with blocks and hooks in it, which is then compiled
// and evaluated on each branch while module hooks come and go.
#include "properties/engine/generate_statements.h"
#include "properties/engine/names.h"

namespace hookproof {
namespace {

class CompileGenerator {
 public:
  CompileGenerator(Dice& dice, const Rules& rules)
      : dice_(dice),
        statements_(dice, rules),
        tensors_(dice.between(1, 3)),
        blocks_(dice.pick({0, 25, 50})),
        taps_(dice.pick({0, 30, 30, 50})),
        hooks_(dice.pick({0, 0, 40})) {}

  Program finish() && {
    write_block(dice_.scale(1, 6), 0);
    edit_hooks();
    if (dice_.percent(15)) emit("evaluate");
    const auto compiled_at = std::ssize(program_.operations);
    emit("compile");
    const bool negative = dice_.percent(50);
    for (std::size_t i = 0, count = dice_.between(2, 3); i < count; ++i) {
      edit_hooks();
      emit("evaluate");
      program_.operations.back().as<Statement>()->set("negative",
                                                      negative == (i % 2 == 0) ? "negative" : "");
    }
    // Half of the programs whose module hooks come and go ask the compiler to notice that.
    if (hooks_ > 0 && statements_.can("guard") && dice_.percent(50))
      program_.operations.emplace(program_.operations.begin() + compiled_at, 0, Statement("guard"));
    return std::move(program_);
  }

 private:
  std::string tensor() { return nth_name("xyz", dice_.below(tensors_)); }

  void emit(std::string_view keyword, std::initializer_list<std::string> operands = {}) {
    if (statements_.can(keyword))
      program_.operations.emplace_back(0, statements_.draw(keyword, operands));
  }

  void write_block(std::size_t lines, std::size_t depth) {
    for (; lines > 0; --lines) {
      if (depth < 2 && dice_.percent(blocks_)) {
        const std::string_view opener =
            dice_.pick(std::array{"if", "if", "for", "while", "with", "try"});
        emit(opener);
        write_block(dice_.between(1, 3), depth + 1);
        if (opener == "if" && dice_.percent(50)) {
          emit("else");
          write_block(dice_.between(1, 2), depth + 1);
        }
        emit("end");
      } else if (dice_.percent(taps_)) {
        emit("tap", {tensor()});
      } else {
        emit(dice_.pick(std::array{"scale", "combine", "layer"}), {tensor(), tensor(), tensor()});
      }
    }
  }

  void edit_hooks() {
    while (dice_.percent(hooks_))
      emit(dice_.percent(65) ? "hook" : "unhook", {plain_hook_name(dice_.below(2))});
  }

  Dice& dice_;
  StatementDice statements_;
  std::size_t tensors_;
  /// Chances, in percent.
  std::size_t blocks_;
  std::size_t taps_;
  std::size_t hooks_;
  Program program_;
};

}  // namespace

Program generate_compile(Dice& dice, const Rules& rules) {
  return CompileGenerator(dice, rules).finish();
}

}  // namespace hookproof
