// Random programs of the families that have an Oracle.
#pragma once

#include "properties/engine/generate/profile.h"
#include "properties/engine/generate/random.h"

namespace hookproof {

/// Generates statements that the subject supports. How likely each option is varies from program to
/// program.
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

/// For Profile::device and Profile::stock.
Program generate_stock(Random& random, Profile profile, const Rules& rules);
Program generate_autograd(Random& random, const Rules& rules);
Program generate_compile(Random& random, const Rules& rules);

}  // namespace hookproof
