// Programs for the compile profile: a forward with blocks and hooks in it, which is then compiled
// and evaluated on each branch while module hooks come and go.
#include "model/program/names.h"
#include "properties/engine/generate/parts.h"

namespace hookproof {
namespace {

class CompileGenerator {
 public:
  CompileGenerator(Random& random, const Rules& rules)
      : random_(random), statements_(random, rules) {}

  Program finish() && {
    write_block(random_.scale(1, 6), 0);
    edit_hooks();
    if (random_.percent(15)) emit("evaluate");
    const auto compiled_at = std::ssize(program_.operations);
    emit("compile");
    const bool negative = random_.percent(50);
    for (std::size_t i = 0, count = random_.between(2, 3); i < count; ++i) {
      edit_hooks();
      emit("evaluate");
      program_.operations.back().as<Statement>()->set("negative",
                                                      negative == (i % 2 == 0) ? "negative" : "");
    }
    // Half of the programs whose module hooks come and go ask the compiler to notice that.
    if (hooks_ > 0 && statements_.can("guard") && random_.percent(50))
      program_.operations.emplace(program_.operations.begin() + compiled_at, 0, Statement("guard"));
    return std::move(program_);
  }

 private:
  std::string tensor() { return nth_name("xyz", random_.below(tensors_)); }

  void emit(std::string_view keyword, std::initializer_list<std::string> operands = {}) {
    if (statements_.can(keyword))
      program_.operations.emplace_back(0, statements_.draw(keyword, operands));
  }

  void write_block(std::size_t lines, std::size_t depth) {
    for (; lines > 0; --lines) {
      if (depth < 2 && random_.percent(blocks_)) {
        const std::string_view opener =
            random_.pick(std::array{"if", "if", "for", "while", "with", "try"});
        emit(opener);
        write_block(random_.between(1, 3), depth + 1);
        if (opener == "if" && random_.percent(50)) {
          emit("else");
          write_block(random_.between(1, 2), depth + 1);
        }
        emit("end");
      } else if (random_.percent(taps_)) {
        emit("tap", {tensor()});
      } else {
        emit(random_.pick(std::array{"scale", "combine", "layer"}), {tensor(), tensor(), tensor()});
      }
    }
  }

  void edit_hooks() {
    while (random_.percent(hooks_))
      emit(random_.percent(65) ? "hook" : "unhook", {plain_hook_name(random_.below(2))});
  }

  Random& random_;
  StatementGenerator statements_;
  std::size_t tensors_ = random_.between(1, 3);
  /// Chances, in percent.
  std::size_t blocks_ = random_.pick({0, 25, 50});
  std::size_t taps_ = random_.pick({0, 30, 30, 50});
  std::size_t hooks_ = random_.pick({0, 0, 40});
  Program program_;
};

}  // namespace

Program generate_compile(Random& random, const Rules& rules) {
  return CompileGenerator(random, rules).finish();
}

}  // namespace hookproof
