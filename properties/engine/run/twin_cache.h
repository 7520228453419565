// The last step of each twin program. It holds for one library on one device.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <unordered_map>

#include "properties/engine/subject/statement_subject.h"

namespace hookproof {

struct Twin {
  Step step{};
  std::shared_ptr<const Tensors> tensors{};
  /// Checksums may stand for some of the tensors.
  bool is_condensed = false;
};

/// When it is full, it forgets the twins that were used least recently.
class TwinCache {
 public:
  /// Returns how much the cache may hold, which for a large network is a few sets of gradients.
  static std::size_t megabytes_for(const Rules& rules) {
    return std::max<std::size_t>(32, 2 * rules.most_of(&NetworkInfo::megabytes));
  }

  explicit TwinCache(const Rules& rules) : room_(megabytes_for(rules) << 20U) {}

  /// The key is the twin's text. Returns null if it is not there.
  const Twin* find(const std::string& key) {
    const auto found = places_.find(key);
    if (found == places_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found->second);
    return &found->second->second;
  }

  void add(std::string key, Twin twin) {
    bytes_ += bytes_of(entries_.emplace_front(std::move(key), std::move(twin)));
    places_[entries_.front().first] = entries_.begin();
    for (; bytes_ > room_; entries_.pop_back()) {
      bytes_ -= bytes_of(entries_.back());
      places_.erase(entries_.back().first);
    }
  }

 private:
  using Entry = std::pair<std::string, Twin>;

  static std::size_t bytes_of(const Entry& entry) {
    constexpr std::size_t overhead = 256;
    const auto& [step, tensors, is_condensed] = entry.second;
    return overhead * (1 + step.observations.size()) + entry.first.size() +
           (tensors ? tensors->bytes() : 0);
  }

  std::size_t room_;
  std::size_t bytes_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, std::list<Entry>::iterator> places_;
};

}  // namespace hookproof
