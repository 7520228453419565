#pragma once

#include <string>
#include <utility>
#include <vector>

namespace hookproof {

/// A line over time, in seconds, as an HTML figure with an SVG drawing.
std::string chart(const std::string& title, const std::vector<std::pair<double, double>>& points);

/// `45 s`, `12 min`, `7.5 h`.
std::string describe_time(double seconds);

}  // namespace hookproof
