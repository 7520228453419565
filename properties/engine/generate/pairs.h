// Programs that have two or more toggles of a shipped network on at once.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "model/program/rules.h"
#include "properties/engine/generate/random.h"

namespace hookproof {

/// Returns the network's toggles that can be enabled on the subject's device.
std::vector<const ToggleInfo*> toggles_of(const NetworkInfo& network, const Rules& rules);
/// Returns the calls that show the toggle.
std::vector<std::string> calls_for(const ToggleInfo& toggle, const NetworkInfo& network);

/// Visits each ordered pair of toggles on the first network that has it. It then comes back to the
/// pairs that have options, until each has had every choice. The seed decides the order.
class PairVisits {
 public:
  PairVisits(const std::vector<const NetworkInfo*>& networks, const Rules& rules,
             std::uint64_t seed);

  [[nodiscard]] std::size_t size() const { return visits_.size(); }
  Program program(Random& random, std::size_t index) const;

 private:
  struct Visit {
    const NetworkInfo* network;
    std::vector<const ToggleInfo*> toggles;
    /// The pair's place in the order, and the number of visits that it has had before this one.
    std::size_t place;
    std::size_t round;
  };

  std::uint64_t seed_;
  std::vector<Visit> visits_;
};

/// Takes the network's pair of that index, and often adds another toggle or two.
Program with_pair(Random& random, const NetworkInfo& network, const Rules& rules,
                  std::uint64_t seed, std::size_t index);

}  // namespace hookproof
