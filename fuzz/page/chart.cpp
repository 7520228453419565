#include "fuzz/page/page.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <sstream>

#include "properties/report/describe.h"

namespace hookproof {
namespace {

constexpr double left = 64;
constexpr double width = 380;
constexpr double top = 10;
constexpr double height = 130;

/// Rounds up to 2, 4, 6 or 10 times a power of ten, so that the middle grid line is round too.
double round_above(double number) {
  for (double power = 1;; power *= 10) {
    for (const double step : {2, 4, 6, 10}) {
      if (step * power >= number) return step * power;
    }
  }
}

std::string whole(double number) {
  return with_commas(static_cast<std::size_t>(std::llround(number)));
}

}  // namespace

std::string describe_time(double seconds) {
  std::ostringstream text;
  text << std::setprecision(seconds < 10 ? 2 : 3);
  if (seconds < 180)
    text << seconds << " s";
  else if (seconds < 7200)
    text << seconds / 60 << " min";
  else
    text << seconds / 3600 << " h";
  return text.str();
}

std::string chart(const std::string& title, const std::vector<std::pair<double, double>>& points) {
  double longest = 1;
  double highest = 0;
  for (const auto& [time, value] : points) {
    longest = std::max(longest, time);
    highest = std::max(highest, value);
  }
  if (highest == 0) return "";
  highest = round_above(highest);
  std::ostringstream out;
  out << std::fixed << std::setprecision(1) << "<figure><figcaption>" << escaped(title)
      << "</figcaption><svg viewBox='0 0 470 165' role='img' aria-label='" << escaped(title)
      << ", lastly " << whole(points.back().second) << "'>";
  for (const double share : {0.0, 0.5, 1.0}) {
    const double y = top + height * (1 - share);
    out << "<path class='grid' d='M" << left << ' ' << y << 'h' << width << "'/><text x='"
        << left - 6 << "' y='" << y + 4 << "' text-anchor='end'>" << whole(highest * share)
        << "</text><text x='" << left + width * share << "' y='158' text-anchor='middle'>"
        << describe_time(longest * share) << "</text>";
  }
  out << "<polyline points='";
  for (const auto& [time, value] : points) {
    out << left + width * time / longest << ',' << top + height * (1 - value / highest) << ' ';
  }
  out << "'/><circle r='3' cx='" << left + width * points.back().first / longest << "' cy='"
      << top + height * (1 - points.back().second / highest) << "'/></svg></figure>\n";
  return out.str();
}

}  // namespace hookproof
