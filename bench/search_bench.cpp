// The CPU time until each seeded fault first fails, for each source of programs, as a Markdown
// table. Usage: search_bench [SEEDS [LIMIT_IN_SECONDS]]
#include <algorithm>
#include <cmath>
#include <iomanip>
#include <iostream>

#include "fuzz/guide.h"
#include "properties/engine/exhaustive.h"
#include "properties/engine/search.h"
#include "properties/seeded/faults.h"

namespace hookproof {
namespace {

struct Caught {};

struct Source {
  const char* name;
  /// For a guided one.
  std::optional<std::size_t> percent_random{};
  /// For an exhaustive one.
  std::size_t modules = 0;
};
constexpr std::array<Source, 5> sources{{{"Random"},
                                         {"Guided, 80% random", 80},
                                         {"Guided, 50%", 50},
                                         {"Guided, 10%", 10},
                                         {"Exhaustive", {}, 3}}};

/// `limit` if it was missed.
double time_to_catch(const seeded::SeededFault& fault, const Source& source, std::uint64_t seed,
                     double limit) {
  const auto library = seeded::load(fault.fault);
  Worker worker(*library);
  SearchPlan plan{.seed = seed,
                  .profiles = profiles_for(worker.rules()),
                  .on_failure = [](const Finding&) { throw Caught{}; }};
  const GoOn go_on = [&](const SearchResult&) { return worker.cpu_seconds() < limit; };
  try {
    if (source.percent_random) {
      Guide guide(worker.rules(), plan.profiles, seed, *source.percent_random);
      for (Search guided(worker, plan, go_on); guided.has_budget();) {
        Drawn drawn = guide.next();
        guide.learn(drawn.program, guided.take(drawn));
      }
    } else {
      plan.programs = std::numeric_limits<std::size_t>::max();
      if (source.modules > 0)
        plan.sequence =
            Enumeration(worker.rules(), source.modules, Enumeration::deepest).sequence();
      search(worker, plan, go_on);
    }
  } catch (const Caught&) {
    return std::min(worker.cpu_seconds(), limit);
  }
  return limit;
}

double median(const seeded::SeededFault& fault, const Source& source, std::size_t seeds,
              double limit) {
  std::vector<double> times(source.modules > 0 ? 1 : seeds);
  for (std::size_t seed = 0; seed < times.size(); ++seed)
    times[seed] = time_to_catch(fault, source, seed + 1, limit);
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

void print_table(std::size_t seeds, double limit) {
  std::cout << std::fixed << std::setprecision(1) << "| Fault | Operations |";
  for (const Source& source : sources) std::cout << ' ' << source.name << " |";
  std::cout << "\n|---|---|---|---|---|---|---|\n";
  std::array<double, sources.size()> logarithms{};
  std::array<double, sources.size()> totals{};
  for (const seeded::SeededFault& fault : seeded::faults()) {
    std::cout << "| `" << fault.name << "` | " << fault.shrunk_size << " |";
    for (std::size_t i = 0; i < sources.size(); ++i) {
      const double time = median(fault, sources[i], seeds, limit);
      logarithms[i] += std::log(1000 * time);
      totals[i] += 1000 * time;
      time < limit ? std::cout << ' ' << 1000 * time << " |" : std::cout << " missed |";
    }
    std::cout << '\n' << std::flush;
  }
  std::cout << "| Geometric mean | |";
  for (const double sum : logarithms)
    std::cout << ' ' << std::exp(sum / static_cast<double>(seeded::faults().size())) << " |";
  std::cout << "\n| Sum | |";
  for (const double total : totals) std::cout << ' ' << total << " |";
  std::cout << '\n';
}

}  // namespace
}  // namespace hookproof

int main(int argc, char** argv) try {
  hookproof::print_table(argc > 1 ? std::stoul(argv[1]) : 9, argc > 2 ? std::stod(argv[2]) : 2);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
