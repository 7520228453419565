// The programs that one worker process has run, for a failure that needs what they left behind.
#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "model/text/parse.h"
#include "properties/engine/generate/generate.h"

namespace hookproof {

class ProgramLog {
 public:
  /// Older programs are forgotten.
  static constexpr std::size_t max_programs = 2048;
  /// A program's text, or its index in the sequence if the worker generated it itself.
  using Entry = std::variant<std::string, std::size_t>;

  ProgramLog() = default;
  /// `unasked` must not have been asked for any program yet. It is null if the worker has none.
  explicit ProgramLog(std::shared_ptr<const Sequence> unasked) : unasked_(std::move(unasked)) {}

  void add(Entry entry) {
    entries_.push_back(std::move(entry));
    if (entries_.size() > max_programs) entries_.pop_front();
  }

  /// Returns the programs oldest first.
  [[nodiscard]] std::vector<Program> programs() const {
    std::vector<Program> all;
    const Sequence sequence = unasked_ ? *unasked_ : Sequence();
    for (const Entry& entry : entries_) {
      if (const auto* text = std::get_if<std::string>(&entry)) {
        Program program = parse(*text).program;
        std::ranges::move(std::exchange(program.earlier, {}), std::back_inserter(all));
        all.push_back(std::move(program));
      } else if (auto drawn = sequence(std::get<std::size_t>(entry))) {
        all.push_back(std::move(drawn->program));
      }
    }
    return all;
  }

 private:
  std::shared_ptr<const Sequence> unasked_;
  std::deque<Entry> entries_;
};

}  // namespace hookproof
