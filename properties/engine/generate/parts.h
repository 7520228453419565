// The parts of generate() that have files of their own.
#pragma once

#include "model/program/rules.h"
#include "properties/engine/generate/profile.h"
#include "properties/engine/generate/random.h"

namespace hookproof {

/// Generates the autograd and compile statements that the subject supports. How likely each option
/// is varies from program to program.
class StatementGenerator {
 public:
  StatementGenerator(Random& random, const Rules& rules);

  [[nodiscard]] bool can(std::string_view keyword) const;
  /// Draws every slot that is not a name.
  Statement draw(std::string_view keyword, std::initializer_list<std::string> operands = {});

 private:
  Random& random_;
  const Rules& rules_;
  /// For each slot of each syntax, the chance in percent that its word is not the default.
  std::vector<std::vector<std::size_t>> chances_;
};

Program generate_autograd(Random& random, const Rules& rules);
Program generate_compile(Random& random, const Rules& rules);
/// Each network is drawn in proportion to the number of its toggles.
Program generate_network(Random& random, const std::vector<const NetworkInfo*>& networks,
                         const Rules& rules);

/// Turns a generated program of plain operations into one that uses more of the language. Each pass
/// draws its own swarm, and may use what the subject lacks: restrict_to() takes that out again.
/// Adds other ways to register: in front, globally, in place of the others, in a second registry.
void add_registration_flags(Program& program, Random& random, const Rules& rules);
/// Adds exceptions, reactions, scopes, keywords, grad mode, sharing, clones and drops.
void add_lifecycle(Program& program, Random& random, const Rules& rules);

/// Returns the words for a random choice of each of the toggle's options.
std::string any_options(Random& random, const ToggleInfo& toggle);
/// Returns the options of a `configure` line, with one of the network's switches off its default.
std::string with_any_switch(Random& random, const NetworkInfo& network, std::string_view options);

/// Returns the switches with `word`, which is `NAME=VALUE`, in place of any other choice of it.
inline std::string with_switch(const std::string& switches, std::string_view word) {
  return with_option(switches, word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
}

}  // namespace hookproof
