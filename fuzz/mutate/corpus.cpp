#include "fuzz/mutate/corpus.h"

#include "fuzz/mutate/mutate.h"
#include "properties/engine/generate/generate.h"

namespace hookproof {

Corpus::Corpus(Rules rules, std::vector<Profile> profiles, std::uint64_t seed,
               std::size_t percent_random)
    : rules_(std::move(rules)),
      profiles_(std::move(profiles)),
      seed_(seed),
      percent_random_(percent_random),
      random_(seed) {}

GeneratedProgram Corpus::next() {
  const std::size_t index = drawn_++;
  const Profile profile = profile_at(index, profiles_);
  // The shipped networks go through their toggles in order, so they count their own programs.
  const bool has_networks = !networks_in(profile, rules_).empty();
  const std::size_t own = has_networks ? drawn_with_networks_++ : index;
  const auto fresh = [&] { return generate(seed_, own, profile, rules_); };
  const auto& known = by_family_[static_cast<std::size_t>(drawn_family(profile))];
  if (known.empty() || random_() % 100 < percent_random_) return {fresh(), profile};
  const Program& parent = pick(known);
  const Program donor = random_() % 2 == 0 ? fresh() : pick(known);
  return {mutate(parent, donor.network == parent.network ? donor : parent, rules_, random_()),
          profile};
}

const Program& Corpus::pick(const std::vector<const Seen*>& among) {
  const Seen* one = among[random_() % among.size()];
  const Seen* other = among[random_() % among.size()];
  return *(one->runs < other->runs ? one : other)->smallest;
}

bool Corpus::learn(const Program& program, const Signals& signals) {
  if (signals.empty() || program.operations.empty() || !is_affordable(program)) return false;
  const std::size_t size = program.operations.size() + program.modules.size();
  const std::size_t before = seen_.size();
  std::shared_ptr<const Program> kept;
  for (const Signal signal : signals) {
    Seen& seen = seen_[signal];
    if (seen.runs++ == 0) {
      by_family_[static_cast<std::size_t>(program.family())].push_back(&seen);
      if (is_code(signal)) ++code_signals_;
    } else if (size >= seen.size || program.family() != seen.smallest->family()) {
      continue;
    }
    if (!kept) kept = std::make_shared<const Program>(program);
    seen.size = size;
    seen.smallest = kept;
  }
  return seen_.size() > before;
}

}  // namespace hookproof
