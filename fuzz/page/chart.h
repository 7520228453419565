#pragma once

#include <string>
#include <utility>
#include <vector>

namespace hookproof {

/// Returns an HTML figure with an SVG line chart. Each point is a time in seconds and a value.
std::string chart(const std::string& title, const std::vector<std::pair<double, double>>& points);

/// Formats a duration, as in `45 s`, `12 min` or `7.5 h`.
std::string describe_time(double seconds);

}  // namespace hookproof
