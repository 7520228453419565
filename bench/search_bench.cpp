// The CPU time until each seeded fault first fails, for each source of programs, as a Markdown
// table. Usage: search_bench [SEEDS [LIMIT_IN_SECONDS [FOLDER...]]]
//
// A FOLDER adds a column of its name, for programs that something else drew. It has a file for each
// seed from 1, which gives for each program the seconds until it was drawn, its text and a NUL.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>

#include "fuzz/guide.h"
#include "model/parse.h"
#include "properties/engine/exhaustive.h"
#include "properties/engine/search.h"
#include "properties/seeded/faults.h"

namespace hookproof {
namespace {

struct Caught {};

struct Recorded {
  double seconds = 0;
  std::string text;
};
using Recording = std::vector<Recorded>;

struct Column {
  std::string name;
  /// For a guided search.
  std::optional<std::size_t> percent_random{};
  /// For an exhaustive one.
  std::size_t modules = 0;
  /// For one that was drawn elsewhere, by seed.
  std::vector<Recording> recordings{};
};

Column read_column(const std::filesystem::path& folder, std::size_t seeds) {
  Column column{folder.filename().string()};
  for (std::size_t seed = 1; seed <= seeds; ++seed) {
    const auto path = folder / std::to_string(seed);
    Recording& recording = column.recordings.emplace_back();
    std::ifstream file(path);
    for (Recorded each; std::getline(file >> each.seconds >> std::ws, each.text, '\0');)
      recording.push_back(each);
    if (recording.empty()) throw std::runtime_error(path.string() + " has no programs");
  }
  return column;
}

/// `limit` if it was missed.
double time_to_catch(const seeded::SeededFault& fault, const Column& column, std::uint64_t seed,
                     double limit) {
  const auto library = seeded::load(fault.fault);
  Worker worker(*library);
  SearchPlan plan{.seed = seed,
                  .profiles = profiles_for(worker.rules()),
                  .on_failure = [](const Finding&) { throw Caught{}; }};
  double drawing = 0;
  GoOn go_on = [&](const SearchResult&) { return worker.cpu_seconds() < limit; };
  if (!column.recordings.empty()) {
    const Recording& recording = column.recordings[seed - 1];
    // This process asks for the program that failed, too.
    plan.sequence = [&](std::size_t index) -> std::optional<Drawn> {
      if (index >= recording.size()) return std::nullopt;
      drawing = recording[index].seconds;
      return Drawn{parse(recording[index].text).program};
    };
    go_on = [&](const SearchResult& result) {
      return result.programs < recording.size() &&
             recording[result.programs].seconds + worker.cpu_seconds() < limit;
    };
  }
  try {
    if (column.percent_random) {
      Guide guide(worker.rules(), plan.profiles, seed, *column.percent_random);
      for (Search guided(worker, plan, go_on); guided.has_budget();) {
        Drawn drawn = guide.next();
        guide.learn(drawn.program, guided.take(drawn));
      }
    } else {
      plan.programs = std::numeric_limits<std::size_t>::max();
      if (column.modules > 0)
        plan.sequence =
            Enumeration(worker.rules(), column.modules, Enumeration::deepest).sequence();
      search(worker, plan, go_on);
    }
  } catch (const Caught&) {
    return std::min(drawing + worker.cpu_seconds(), limit);
  }
  return limit;
}

double median(const seeded::SeededFault& fault, const Column& column, std::size_t seeds,
              double limit) {
  std::vector<double> times(column.modules > 0 ? 1 : seeds);
  for (std::size_t seed = 0; seed < times.size(); ++seed)
    times[seed] = time_to_catch(fault, column, seed + 1, limit);
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void print_table(const std::vector<Column>& columns, std::size_t seeds, double limit) {
  std::cout << std::fixed << std::setprecision(1) << "| Fault | Operations |";
  for (const Column& column : columns) std::cout << ' ' << column.name << " |";
  std::cout << '\n';
  for (std::size_t i = 0; i < columns.size() + 2; ++i) std::cout << "|---";
  std::cout << "|\n";
  std::vector<double> logarithms(columns.size());
  std::vector<std::size_t> found(columns.size());
  for (const seeded::SeededFault& fault : seeded::faults()) {
    std::cout << "| `" << fault.name << "` | " << fault.shrunk_size << " |";
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const double time = median(fault, columns[i], seeds, limit);
      logarithms[i] += std::log(1000 * time);
      found[i] += time < limit ? 1 : 0;
      time < limit ? std::cout << ' ' << 1000 * time << " |" : std::cout << " missed |";
    }
    std::cout << '\n' << std::flush;
  }
  std::cout << "| Geometric mean | |";
  for (const double sum : logarithms)
    std::cout << ' ' << std::exp(sum / static_cast<double>(seeded::faults().size())) << " |";
  std::cout << "\n| Faults found | |";
  for (const std::size_t count : found) std::cout << ' ' << count << " |";
  std::cout << '\n';
}

}  // namespace
}  // namespace hookproof

int main(int argc, char** argv) try {
  const std::size_t seeds = argc > 1 ? std::stoul(argv[1]) : 9;
  if (seeds == 0) throw std::invalid_argument("SEEDS must be at least 1");
  std::vector<hookproof::Column> columns{{"Random"},
                                         {"Guided, 80% random", 80},
                                         {"Guided, 50%", 50},
                                         {"Guided, 10%", 10},
                                         {"Exhaustive", {}, 3}};
  for (int i = 3; i < argc; ++i) columns.push_back(hookproof::read_column(argv[i], seeds));
  hookproof::print_table(columns, seeds, argc > 2 ? std::stod(argv[2]) : 2);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
