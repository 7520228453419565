// The source of programs for a guided search. For each signal it keeps the smallest program that
// produced it, which bounds its memory. It prefers to mutate the programs of rare signals.
//
// libFuzzer does this for the targets in fuzz/targets. Campaigns avoid libFuzzer because its driver
// never returns, dies with the subject, and needs Clang, which a wheel's builder may lack.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <random>
#include <unordered_map>
#include <vector>

#include "properties/engine/run/search_stats.h"
#include "properties/engine/run/signals.h"

namespace hookproof {

class Corpus {
 public:
  /// The share of new random programs that bench/search_bench.cpp finds best for a guided search.
  static constexpr std::size_t default_percent_random = 80;

  Corpus(Rules rules, std::vector<Profile> profiles, std::uint64_t seed,
         std::size_t percent_random = default_percent_random);

  GeneratedProgram next();
  /// Records the signals that a program produced. Returns whether any of them was new.
  bool learn(const Program& program, const Signals& signals);

  [[nodiscard]] std::size_t code_signals() const { return code_signals_; }
  [[nodiscard]] std::size_t situation_signals() const { return seen_.size() - code_signals_; }

 private:
  struct Seen {
    std::size_t runs = 0;
    std::size_t size = 0;
    std::shared_ptr<const Program> smallest;
  };

  const Program& pick(const std::vector<const Seen*>& among);

  Rules rules_;
  std::vector<Profile> profiles_;
  std::uint64_t seed_;
  std::size_t percent_random_;
  std::mt19937_64 random_;
  std::size_t drawn_ = 0;
  std::size_t drawn_with_networks_ = 0;
  std::unordered_map<Signal, Seen> seen_;
  /// Each signal belongs to the family of the program that first produced it.
  std::array<std::vector<const Seen*>, families.size()> by_family_;
  std::size_t code_signals_ = 0;
};

}  // namespace hookproof
