#include "properties/engine/search/key.h"

#include <cmath>
#include <cstdlib>
#include <sstream>

#include "properties/engine/search/notes.h"

namespace hookproof {
namespace {

std::string_view up_to(std::string_view text, const char* ends) {
  return text.substr(0, text.find_first_of(ends));
}

void write_cause(std::ostream& key, Family family, const Failure& failure) {
  const Step& actual = failure.actual;
  if (family != Family::network) {
    // A crash and a hang break the same law, but seldom have the same cause. The same holds for a
    // compiler's exception and its wrong result.
    key << law_name(failure.law) << failure.is_hang_or_oom();
    if (failure.law == Law::parity) key << static_cast<int>(actual.outcome);
  } else if (failure.symptom == Symptom::worded) {
    key << failure.wrong_kind();
  } else {
    key << (actual.origin.empty() ? up_to(actual.message, ":\n0123456789") : actual.origin);
  }
}

void write_symptom(std::ostream& key, const Failure& failure) {
  key << law_name(failure.law) << static_cast<int>(failure.symptom) << ' '
      << static_cast<int>(failure.actual_event.kind) << ' '
      << (failure.actual_count > failure.expected_count) << up_to(failure.actual.message, "\n")
      << failure.phrase;
}

/// A wrong value differs from NaN and from a missing one, but not from another wrong value.
void write_step(std::ostream& key, const Program& program, const Failure& failure) {
  key << signature_of(program, failure);
  const Observation* seen = failure.wrong_observation().second;
  const bool is_in_words = seen && seen->value.find(' ') != std::string::npos;
  if (is_in_words && failure.actual.outcome == Outcome::done)
    key << up_to(seen->value, "0123456789");
}

/// Reads a sentence such as `... was off by 0.1, where the twin's largest value is 2`.
std::optional<double> relative_error_in(const std::string& phrase) {
  const auto number_after = [&](std::string_view words) -> std::optional<double> {
    const std::size_t at = phrase.rfind(words);
    if (at == std::string::npos) return std::nullopt;
    return std::strtod(phrase.c_str() + at + words.size(), nullptr);
  };
  const auto error = number_after(" off by ");
  const auto largest = number_after(" largest value is ");
  if (!error || !largest) return std::nullopt;
  return *largest > 0 ? *error / *largest : *error;
}

}  // namespace

bool has_grown(const Failure& now, const std::string& before) {
  constexpr double orders_of_magnitude = 100;
  const auto old = relative_error_in(before);
  return old && relative_error_in(now.phrase).value_or(INFINITY) > orders_of_magnitude * *old;
}

bool is_worse(const Failure& now, const Failure& before) {
  return now.severity() < before.severity() || has_grown(now, before.phrase);
}

std::string key_of(const Program& program, const Failure& failure, Strictness strictness) {
  std::ostringstream key;
  key << info_of(program.family()).name << ' ';
  switch (strictness) {
    case Strictness::cause: write_cause(key, program.family(), failure); break;
    case Strictness::symptom: write_symptom(key, failure); break;
    case Strictness::step: write_step(key, program, failure); break;
  }
  return std::move(key).str();
}

}  // namespace hookproof
