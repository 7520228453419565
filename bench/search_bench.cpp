// Prints a Markdown table of the CPU time that each source of programs needs to find each seeded
// fault. Usage: search_bench [SEEDS [LIMIT_IN_SECONDS [FOLDER...]]]
//
// Each FOLDER holds the programs that one baseline generated, and becomes a column with its name.
// It has one file for each seed, numbered from 1. Each record is the seconds until the program was
// generated, its text and a NUL. The baselines have few operations, so they get a second table. It
// lists only the faults that they can reach, and also runs hookproof with just those operations.
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <map>

#include "fuzz/guide/guide.h"
#include "model/text/parse.h"
#include "properties/engine/generate/exhaustive.h"
#include "properties/engine/generate/generate.h"
#include "properties/engine/search/search.h"
#include "properties/subjects/seeded/faults.h"

namespace hookproof {
namespace {

/// The test of whether a fault is within reach runs this many programs from each source.
constexpr std::size_t programs_for_reach = 5000;

struct Caught {};

struct Recorded {
  double seconds = 0;
  std::string text;
};
using Recording = std::vector<Recorded>;

/// The modules, names and operations that the baselines use, as read from their programs.
class Language {
 public:
  explicit Language(const Recording& recording) {
    for (std::size_t i = 0; i < std::min(recording.size(), programs_for_reach); ++i) {
      const Program program = parse(recording[i].text).program;
      modules_ = program.modules;
      longest_ = std::max(longest_, program.operations.size());
      for (const Operation& operation : program.operations) {
        if (std::ranges::count(operations_, operation) == 0) operations_.push_back(operation);
        const std::string* name = operation.hook_name();
        if (name && std::ranges::count(names_, *name) == 0) names_.push_back(*name);
      }
    }
    std::ranges::sort(names_);
  }

  /// Rewrites the program to use the baselines' modules, names and hooks, and drops each operation
  /// that the baselines still could not generate.
  [[nodiscard]] Program confine(const Program& program) const {
    Program confined{modules_, {}};
    std::map<std::string, std::size_t> numbers;
    for (Operation operation : program.operations) {
      operation.module %= static_cast<ModuleId>(modules_.size());
      operation.nested.clear();
      if (std::string* name = operation.hook_name())
        *name = names_[numbers.emplace(*name, numbers.size()).first->second % names_.size()];
      if (Add* add = operation.as<Add>()) {
        const Around around = add->spec.around == Around::none ? Around::none : Around::once;
        add->spec = {.pre = true, .around = around, .post = true, .state = true};
      }
      if (auto* reset = operation.as<Reset>()) reset->recurse = true;
      if (std::ranges::count(operations_, operation) > 0) confined.operations.push_back(operation);
      if (confined.operations.size() == longest_) break;
    }
    if (confined.operations.empty()) confined.operations.push_back(operations_.front());
    return confined;
  }

 private:
  std::vector<Module> modules_;
  std::vector<Operation> operations_;
  std::vector<std::string> names_;
  std::size_t longest_ = 0;
};

struct Column {
  std::string name;
  /// For a guided search.
  std::optional<std::size_t> percent_random{};
  /// For an exhaustive search.
  std::size_t modules = 0;
  /// For a baseline: its recorded programs, by seed.
  std::vector<Recording> recordings{};
  /// For a random search that is limited to the baselines' operations.
  const Language* language = nullptr;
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

/// Returns `limit` if the fault was missed in that many seconds, or in `programs` programs.
double time_to_catch(const seeded::SeededFault& fault, const Column& column, std::uint64_t seed,
                     double limit, std::size_t programs = std::numeric_limits<std::size_t>::max()) {
  const auto library = seeded::load(fault.fault);
  Worker worker(*library);
  SearchPlan plan{.seed = seed,
                  .profiles = profiles_for(worker.rules()),
                  .on_failure = [](const Finding&) { throw Caught{}; }};
  double drawing = 0;
  std::optional<Guide> guide;
  const auto seconds = [&] { return worker.cpu_seconds() + (guide ? guide->cpu_seconds() : 0); };
  GoOn go_on = [&](const SearchResult&) { return seconds() < limit; };
  if (column.language) {
    plan.sequence = [&](std::size_t index) {
      return GeneratedProgram{
          column.language->confine(generate(seed, index, Profile::core, worker.rules()))};
    };
  }
  if (!column.recordings.empty()) {
    const Recording& recording = column.recordings[seed - 1];
    // The parent process also requests the failing program, which sets `drawing` here.
    plan.sequence = [&](std::size_t index) -> std::optional<GeneratedProgram> {
      if (index >= recording.size()) return std::nullopt;
      drawing = recording[index].seconds;
      return GeneratedProgram{parse(recording[index].text).program};
    };
    go_on = [&](const SearchResult& result) {
      return result.programs < recording.size() &&
             recording[result.programs].seconds + worker.cpu_seconds() < limit;
    };
  }
  try {
    if (column.percent_random) {
      guide.emplace(worker.rules(), plan.profiles, seed, *column.percent_random);
      for (Search guided(worker, plan, go_on); guided.has_budget();) {
        GeneratedProgram drawn = guide->next();
        guide->learn(drawn.program, guided.take(drawn));
      }
    } else {
      plan.programs = programs;
      if (column.modules > 0)
        plan.sequence =
            Enumeration(worker.rules(), column.modules, Enumeration::deepest).sequence();
      search(worker, plan, go_on);
    }
  } catch (const Caught&) {
    return std::min(drawing + seconds(), limit);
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

/// Whether some program with only the baselines' operations shows the fault. The number of programs
/// is limited, and their time is not, so a slow source or machine does not narrow the reach.
bool is_within_reach(const seeded::SeededFault& fault, const std::vector<Column>& columns) {
  constexpr double never = std::numeric_limits<double>::infinity();
  return std::ranges::any_of(columns, [&](const Column& column) {
    return time_to_catch(fault, column, 1, never, programs_for_reach) < never;
  });
}

void print_table(std::span<const seeded::SeededFault> faults, const std::vector<Column>& columns,
                 std::size_t seeds, double limit) {
  std::cout << std::fixed << std::setprecision(1) << "| Fault | Operations |";
  for (const Column& column : columns) std::cout << ' ' << column.name << " |";
  std::cout << '\n';
  for (std::size_t i = 0; i < columns.size() + 2; ++i) std::cout << "|---";
  std::cout << "|\n";
  std::vector<double> logarithms(columns.size());
  std::vector<std::size_t> found(columns.size());
  for (const seeded::SeededFault& fault : faults) {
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
    std::cout << ' ' << std::exp(sum / static_cast<double>(faults.size())) << " |";
  std::cout << "\n| Faults found | |";
  for (const std::size_t count : found) std::cout << ' ' << count << " |";
  std::cout << '\n';
}

void print_baselines(const std::vector<Column>& baselines, std::size_t seeds, double limit) {
  const Language language(baselines.back().recordings.front());
  std::vector<Column> columns{{.name = "hookproof, same operations", .language = &language}};
  columns.insert(columns.end(), baselines.begin(), baselines.end());
  std::vector<seeded::SeededFault> reached;
  for (const seeded::SeededFault& fault : seeded::faults()) {
    if (is_within_reach(fault, columns)) reached.push_back(fault);
  }
  columns.insert(columns.begin(), {"hookproof, all operations"});
  std::cout << '\n';
  print_table(reached, columns, seeds, limit);
}

}  // namespace
}  // namespace hookproof

int main(int argc, char** argv) try {
  const std::size_t seeds = argc > 1 ? std::stoul(argv[1]) : 9;
  if (seeds == 0) throw std::invalid_argument("SEEDS must be at least 1");
  const double limit = argc > 2 ? std::stod(argv[2]) : 2;
  const std::vector<hookproof::Column> columns{{"Random"},
                                               {"libFuzzer, 80% random", 80},
                                               {"libFuzzer, 50%", 50},
                                               {"libFuzzer, 10%", 10},
                                               {"Exhaustive", {}, 3}};
  std::vector<hookproof::Column> baselines;
  for (int i = 3; i < argc; ++i) baselines.push_back(hookproof::read_column(argv[i], seeds));
  hookproof::print_table(hookproof::seeded::faults(), columns, seeds, limit);
  if (!baselines.empty()) hookproof::print_baselines(baselines, seeds, limit);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
