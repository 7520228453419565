#include "fuzz/guide/guide.h"

#include <utility>

#include "fuzz/mutate/mutate.h"
#include "properties/engine/generate/generate.h"
#include "properties/engine/worker/process.h"

namespace hookproof {

Guide::Guide(Rules rules, std::vector<Profile> profiles, std::uint64_t seed,
             std::size_t percent_random)
    : rules_(std::move(rules)),
      profiles_(std::move(profiles)),
      seed_(seed),
      percent_random_(LibFuzzer::is_linked() ? percent_random : 100),
      random_(seed) {}

void Guide::begin_survey(std::uint64_t order, std::size_t job, std::size_t jobs) {
  const std::vector<std::string> all = switch_words(*rules_.network(), order);
  std::deque<std::string> own;
  for (std::size_t i = job % jobs; i < all.size(); i += jobs) own.push_back(all[i]);
  survey_.emplace(*rules_.network(), std::move(own));
}

GeneratedProgram Guide::next() {
  if (auto program = survey_ ? survey_->next() : std::nullopt) {
    is_surveying_ = true;
    return {std::move(*program), Profile::network};
  }
  const std::size_t index = drawn_++;
  const Profile profile = profile_at(index, profiles_);
  Fuzzer& fuzzer = fuzzer_of(family_of(profile));
  if (fuzzer.process && random_() % 100 >= percent_random_) {
    if (auto mutant = fuzzer.process->mutant()) {
      waiting_ = &fuzzer;
      return {std::move(*mutant), profile};
    }
    fuzzer = {};
  }
  if (family_of(profile) != Family::network)
    return {generate(seed_, index, profile, rules_), profile};
  const NetworkPlan& plan = plans_.try_emplace(profile, profile, rules_, seed_).first->second;
  return {plan.program(planned_[profile]++), profile};
}

void Guide::start(Family family) {
  std::vector<Profile> own = profiles_;
  std::erase_if(own, [&](Profile profile) { return family_of(profile) != family; });
  if (own.empty()) return;
  const auto donor = [&](std::uint64_t seed) {
    return generate(seed_ + seed, seed % 1000, own[seed % own.size()], rules_);
  };
  fuzzer_of(family).process = std::make_unique<LibFuzzer>(rules_, donor, random_());
}

bool Guide::learn(const Program& program, const Signals& signals) {
  const std::size_t before = counters_.size();
  const std::size_t code_before = code_signals_;
  Fuzzer& fuzzer = waiting_ ? *waiting_ : fuzzer_of(program.family());
  LibFuzzer::Counters counters;
  bool is_news = false;
  if (!program.operations.empty() && is_affordable(program)) {
    for (const Signal signal : signals) {
      const auto [place, is_new] =
          counters_.try_emplace(signal, static_cast<std::uint32_t>(counters_.size()));
      code_signals_ += is_new && is_code(signal) ? 1 : 0;
      counters.push_back(place->second);
      fuzzer.knows.resize(counters_.size());
      is_news = is_news || !fuzzer.knows[place->second];
      fuzzer.knows[place->second] = true;
    }
  }
  if (std::exchange(is_surveying_, false) && survey_)
    survey_->learn(!signals.empty(), code_signals_ > code_before);
  if (std::exchange(waiting_, nullptr)) {
    fuzzer.process->report(counters);
  } else if (is_news && percent_random_ < 100) {
    if (!fuzzer.process) start(program.family());
    if (fuzzer.process) fuzzer.process->offer(program, counters);
  }
  return counters_.size() > before;
}

double Guide::cpu_seconds() const {
  double total = 0;
  for (const Fuzzer& fuzzer : fuzzers_)
    total += fuzzer.process ? cpu_seconds_of(fuzzer.process->process()) : 0;
  return total;
}

std::size_t Guide::megabytes() const {
  std::size_t total = 0;
  for (const Fuzzer& fuzzer : fuzzers_)
    total += fuzzer.process ? resident_megabytes(fuzzer.process->process()) : 0;
  return total;
}

}  // namespace hookproof
