// How a subject is offered to the command.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "hookproof/adapter.h"

namespace hookproof {

/// What a subject says of a network that was derived from an architecture's name.
struct Derivation {
  /// Such as `transformers:whisper`. It is empty for any other subject.
  std::string name;
  /// The share of its modules with weights that its calls enter.
  double entered = 0;
};

struct CatalogueEntry {
  std::string name;
  std::string summary;
  /// Throws EnvironmentError.
  std::function<std::unique_ptr<Library>()> load;
  /// Only `subjects --all` lists it.
  bool hidden = false;
  /// The folders of its known bugs: those of its first registry, of its second, and of the two
  /// together. Any of them may be empty or left off.
  std::vector<std::string> known{};
  /// The folders whose known bugs may be recognised on its networks.
  std::vector<std::string> upstream{};
  /// For a plain test of probe hooks: the text of an ExportTemplate for each registry. Empty if the
  /// subject has none.
  std::vector<std::string> export_templates{};
  /// These two are set for subjects in Python. This returns a plain test of a network's program,
  /// which it takes as JSON, once it has seen that test fail.
  std::function<std::string(const std::string&)> write_test{};
  /// Runs a test in a fork. Returns the type of its exception, or "".
  std::function<std::string(const std::string& test)> try_test{};
  /// load() cannot hang, so no thread has to watch it. A process that has never had a second thread
  /// allocates and counts references without locks, and so do its forks.
  bool loads_at_once = false;
  /// May replace this process with a build that is better suited to a campaign.
  std::function<void()> before_campaign{};

  /// If set, call this after load().
  std::function<Derivation()> derivation{};
  /// If set, the subject is a sweep of these architectures, and load() gives a small network that
  /// only warms the process up. Throws UsageError.
  std::function<std::vector<std::string>()> members{};
  /// In a fork of a process that has loaded the subject: makes the entry for an architecture. With
  /// `is_brief`, it measures only what is needed to try each toggle alone. With `trains`, it has
  /// the toggles for training.
  std::function<CatalogueEntry(const std::string& name, bool is_brief, bool trains)> member{};
  /// Returns a text that differs whenever the code that the subject runs has changed.
  std::function<std::string()> fingerprint{};
  /// After load(), returns a digest of its libraries' sources, which is the same on any machine.
  std::function<std::string()> digest_of_libraries{};

  /// The rest is for `--against`, and is set only for subjects in Python. This returns the words
  /// that run hookproof in a new interpreter.
  std::function<std::vector<std::string>()> fresh_command{};
  /// Before load(), puts a folder, or else a revision of the library's checkout, first on the path.
  std::function<void(const std::string& folder, const std::string& revision)> use_earlier{};
  /// After load(), returns the folders that were put there. Both throw UsageError.
  std::function<std::vector<std::string>()> earlier_folders{};
  /// In the process of the present version, after load(): takes those folders, and has later
  /// workers note which changed files they run. Throws UsageError if both versions have the same
  /// files.
  std::function<void(const std::vector<std::string>& folders)> compare_with{};
  std::function<std::vector<std::string>()> changed_files_not_run{};
  std::function<std::vector<std::string>()> changed_architectures{};
};

}  // namespace hookproof
