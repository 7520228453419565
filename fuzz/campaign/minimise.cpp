// hookproof minimise. libFuzzer's -merge is not used, because it drops inputs that crash.
#include <algorithm>
#include <filesystem>
#include <iostream>
#include <unordered_set>

#include "fuzz/campaign/verbs.h"
#include "fuzz/folder/folder.h"
#include "model/program/printable.h"
#include "properties/command/interrupt.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

struct Candidate {
  std::string path;
  Signals signals;
  /// The file's size in bytes, plus a fixed overhead for each file.
  std::size_t cost;
};

/// Greedy set cover: repeatedly removes the candidate with the most uncovered signals for its cost.
/// The candidates that are left add no signal, so their files can be deleted.
void take_cover(std::vector<Candidate>& candidates) {
  for (;;) {
    const auto best =
        std::ranges::max_element(candidates, [](const Candidate& a, const Candidate& b) {
          return a.signals.size() * b.cost < b.signals.size() * a.cost;
        });
    if (best == candidates.end() || best->signals.empty()) return;
    const std::unordered_set<Signal> covered(best->signals.begin(), best->signals.end());
    candidates.erase(best);
    for (Candidate& other : candidates) {
      std::erase_if(other.signals, [&](Signal signal) { return covered.contains(signal); });
    }
  }
}

}  // namespace

int minimise_campaign(const Options& options, const CatalogueEntry& subject) {
  const Folder folder(options.out);
  if (fs::is_symlink(folder.corpus)) {
    throw UsageError("hookproof: " + folder.corpus +
                     " is a link, so its programs may not be the campaign's");
  }
  folder.claim();
  Invocation invocation(options, subject);
  const auto files = FolderWatcher(folder.corpus).take(invocation.report.rules);
  std::vector<Candidate> spare;
  std::size_t failing = 0;
  for (const auto& [path, source] : files) {
    // Never delete a file that the campaign did not write.
    if (fs::path(path).filename() != name_for(source.program) ||
        fs::path(path).parent_path() != folder.corpus)
      continue;
    if (interrupted()) throw Stopped();
    Verdict verdict =
        invocation.workers->of(source.program.family()).run(source.program, {.with_signals = true});
    if (verdict.failure) {
      std::cout << "Kept, because it fails: " << printable(path) << '\n';
      failing += verdict.known ? 0 : 1;
    } else {
      spare.push_back({path, std::move(verdict.signals), fs::file_size(path) + 4096});
    }
  }
  take_cover(spare);
  for (const Candidate& candidate : spare) fs::remove(candidate.path);
  std::cout << "Kept " << with_commas(files.size() - spare.size()) << " of "
            << counted(files.size(), "program") << " in " << folder.corpus
            << ", with all their marks\n";
  return failing > 0 ? exit_code::finding : exit_code::clean;
}

}  // namespace hookproof
