// The generators' random choices, drawn from RapidCheck's source.
#pragma once

#include <rapidcheck/Random.h>

#include <bit>
#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <numeric>
#include <span>
#include <utility>

namespace hookproof {

class Random {
 public:
  explicit Random(const rc::Random& source) : source_(source) {}

  /// Returns a number from 0 to bound - 1.
  std::size_t below(std::size_t bound) { return source_.next() % bound; }
  std::size_t between(std::size_t low, std::size_t high) { return low + below(high - low + 1); }
  bool percent(std::size_t chance) { return chance > 0 && below(100) < chance; }

  /// Returns a number from low to high on a logarithmic scale: 4 to 8 is as likely as 64 to 128.
  /// Thresholds in real code are spread that way.
  std::size_t scale(std::size_t low, std::size_t high) {
    if (high <= low) return low;
    const std::size_t start =
        low << below(static_cast<std::size_t>(std::bit_width((high - 1) / low)));
    return between(start, std::min(2 * start, high));
  }

  /// As scale(), but often `high` itself, which passes every threshold at once.
  std::size_t extent(std::size_t low, std::size_t high) {
    return percent(35) ? high : scale(low, high);
  }

  /// Returns an index, chosen in proportion to the weights.
  std::size_t weighted(std::span<const std::size_t> weights) {
    std::size_t draw = below(std::accumulate(weights.begin(), weights.end(), std::size_t{0}));
    std::size_t index = 0;
    while (draw >= weights[index]) draw -= weights[index++];
    return index;
  }
  std::size_t weighted(std::initializer_list<std::size_t> weights) {
    return weighted(std::span(weights.begin(), weights.size()));
  }

  /// The result refers into the range.
  template <class Range>
  const auto& pick(const Range& range) {
    return std::data(range)[below(std::size(range))];
  }
  std::size_t pick(std::initializer_list<std::size_t> numbers) {
    return numbers.begin()[below(numbers.size())];
  }

  /// std::shuffle would give another order with another standard library.
  template <class Range>
  void shuffle(Range& range) {
    for (std::size_t left = range.size(); left > 1; --left)
      std::swap(range[left - 1], range[below(left)]);
  }

 private:
  rc::Random source_;
};

}  // namespace hookproof
