// The programs that one worker process has run, for a failure that needs what they left behind.
#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "properties/engine/run/search_stats.h"

namespace hookproof {

class ProgramLog {
 public:
  /// Older programs are forgotten.
  static constexpr std::size_t max_programs = 2048;

  void add(std::string program_text);
  /// Adds programs that a worker generated itself. `sequence` must not have been asked for any yet.
  void add(std::shared_ptr<const Sequence> sequence, std::size_t first, std::size_t end);

  /// Returns the programs oldest first.
  [[nodiscard]] std::vector<Program> programs() const;

 private:
  struct Part {
    std::string text;
    std::shared_ptr<const Sequence> sequence;
    std::size_t first = 0;
    std::size_t end = 1;
  };
  void add(Part part);

  std::deque<Part> parts_;
  std::size_t count_ = 0;
};

}  // namespace hookproof
