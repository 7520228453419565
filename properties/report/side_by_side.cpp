#include "properties/report/side_by_side.h"

#include <algorithm>
#include <ostream>
#include <span>

#include "model/program/failure.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

constexpr std::size_t events_before = 6;
constexpr std::size_t events_shown = 24;
/// We align more events than we show, or the last rows shown could look like differences.
constexpr std::size_t events_aligned = 400;

/// A cell that is wider than this gets a line to itself.
constexpr std::size_t widest_cell = 60;

bool same_callback(const Event& a, const Event& b) {
  return a.kind == b.kind && a.hook == b.hook && (a.hook != no_hook || a.module == b.module);
}

/// Aligns the sides by a longest common subsequence, and advances both spans past the rows made.
std::vector<Row> take_rows(const Source& source, std::span<const Event>& left,
                           std::span<const Event>& right) {
  const std::size_t lefts = std::min(left.size(), events_aligned);
  const std::size_t rights = std::min(right.size(), events_aligned);
  std::vector common(lefts + 1, std::vector<std::size_t>(rights + 1));
  for (std::size_t i = lefts; i-- > 0;) {
    for (std::size_t j = rights; j-- > 0;) {
      common[i][j] = same_callback(left[i], right[j])
                         ? common[i + 1][j + 1] + 1
                         : std::max(common[i + 1][j], common[i][j + 1]);
    }
  }
  std::vector<Row> rows;
  std::size_t i = 0;
  std::size_t j = 0;
  while ((i < lefts || j < rights) && rows.size() < events_shown) {
    if (i < lefts && j < rights && same_callback(left[i], right[j])) {
      rows.push_back(
          {describe_event(source, left[i]), describe_event(source, right[j]), left[i] != right[j]});
      ++i;
      ++j;
    } else if (j == rights || (i < lefts && common[i + 1][j] >= common[i][j + 1])) {
      rows.push_back({describe_event(source, left[i++]), "-", true});
    } else {
      rows.push_back({"-", describe_event(source, right[j++]), true});
    }
  }
  left = left.subspan(i);
  right = right.subspan(j);
  return rows;
}

/// Returns rows in the order of observation, starting a little before the first difference.
std::vector<Row> observation_rows(const Observations& expected, const Observations& actual) {
  std::vector<Row> rows;
  for (const Observation& observation : actual) {
    const Observation* due = counterpart(observation, expected);
    rows.push_back({due ? describe_observation(*due) : "-", describe_observation(observation),
                    !due || *due != observation});
  }
  for (const Observation& due : expected) {
    if (!counterpart(due, actual)) rows.push_back({describe_observation(due), "-", true});
  }
  const auto equal = std::ranges::find_if(rows, &Row::differs) - rows.begin();
  const auto elided = [](std::size_t count) {
    return Row{"... " + counted(count, "fact"), "... " + counted(count, "fact")};
  };
  if (const auto skipped = equal - static_cast<std::ptrdiff_t>(events_before); skipped > 1) {
    rows.erase(rows.begin() + 1, rows.begin() + skipped);
    rows.front() = elided(static_cast<std::size_t>(skipped));
  }
  if (constexpr std::size_t shown = 2 * events_before + 1; rows.size() > shown + 1) {
    rows[shown] = elided(rows.size() - shown);
    rows.resize(shown + 1);
  }
  return rows;
}

}  // namespace

std::vector<Row> side_by_side(const Source& source, const Step& expected, const Step& actual) {
  std::span<const Event> left = expected.events;
  std::span<const Event> right = actual.events;
  const auto equal =
      static_cast<std::size_t>(std::ranges::mismatch(left, right).in1 - left.begin());
  const std::size_t skipped =
      std::max(left.size(), right.size()) > events_shown && equal > events_before
          ? equal - events_before
          : 0;
  left = left.subspan(skipped);
  right = right.subspan(skipped);

  std::vector<Row> rows;
  const auto elide = [&](std::size_t lefts, std::size_t rights) {
    if (lefts + rights == 0) return;
    rows.push_back({"... " + counted(lefts, "event"), "... " + counted(rights, "event")});
  };
  elide(skipped, skipped);
  for (Row& row : take_rows(source, left, right)) rows.push_back(std::move(row));
  elide(left.size(), right.size());
  for (Row& row : observation_rows(expected.observations, actual.observations))
    rows.push_back(std::move(row));
  if (expected.outcome != Outcome::done || actual.outcome != Outcome::done) {
    const auto cell = [](const Step& step) {
      return step.outcome == Outcome::done ? "done" : describe_outcome(step);
    };
    rows.push_back({cell(expected), cell(actual), expected.outcome != actual.outcome});
  }
  return rows;
}

void print_side_by_side(std::ostream& out, const Source& source, const Step& expected,
                        const Step& actual) {
  std::vector<Row> rows = side_by_side(source, expected, actual);
  rows.insert(rows.begin(), {"expected", "actual"});
  std::size_t column = 0;
  for (const Row& row : rows) {
    if (width_of(row.expected) <= widest_cell) column = std::max(column, width_of(row.expected));
  }
  for (const Row& row : rows) {
    const bool fits = width_of(row.expected) <= widest_cell;
    out << (row.differs ? "  ! " : "    ") << row.expected << (fits ? "" : "\n")
        << std::string(column + 4 + (fits ? -width_of(row.expected) : 4), ' ') << row.actual
        << '\n';
  }
}

}  // namespace hookproof
