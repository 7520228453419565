#include "properties/command/command.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iomanip>
#include <iostream>

#include "properties/command/interrupt.h"
#include "properties/command/recorded.h"
#include "properties/command/verbs.h"
#include "model/program/printable.h"

namespace hookproof {
namespace {

using Arguments = std::vector<std::string>;

int list_subjects(const Options& options, const Catalogue& catalogue, const Arguments& arguments) {
  for (const CatalogueEntry& entry : catalogue.subjects) {
    if (entry.hidden && !options.all) continue;
    std::cout << std::left << std::setw(options.all ? 36 : 22) << entry.name << entry.summary
              << '\n';
  }
  std::cout.flush();
  try {
    if (catalogue.hand_over) catalogue.hand_over(arguments);
  } catch (const EnvironmentError& error) {
    std::cerr << "hookproof: " << error.what() << '\n';
  }
  return exit_code::clean;
}

/// Anyone may have written the file, so the code that it names is never run on its word alone.
UsageError not_on_a_files_word(const std::string& subject, const Arguments& arguments) {
  std::string command = shell_word(command_name());
  for (const std::string& word : arguments) command += " " + shell_word(word);
  const bool is_file = subject.find(".py:") != std::string::npos;
  return UsageError{"hookproof: this was found on " + subject +
                    (is_file ? ", and a file never makes hookproof import your code. To do that"
                             : ", which is not one of this command's subjects. Where it is") +
                    ", run:\n  " + command + " --subject " + shell_word(subject)};
}

CatalogueEntry find_subject(const Options& options, const Catalogue& catalogue,
                            const Arguments& arguments) {
  if (!options.subject && catalogue.default_subject.empty()) {
    throw UsageError("hookproof: name a subject; `hookproof subjects` lists them");
  }
  const std::string name = options.subject.value_or(catalogue.default_subject);
  const auto found = std::ranges::find(catalogue.subjects, name, &CatalogueEntry::name);
  if (found != catalogue.subjects.end()) return *found;
  if (catalogue.hand_over) catalogue.hand_over(arguments);
  if (options.subject_is_recorded) throw not_on_a_files_word(name, arguments);
  if (auto entry = catalogue.resolve ? catalogue.resolve(name) : std::nullopt) return *entry;
  throw UsageError("hookproof: unknown subject '" + name + "'; `hookproof subjects` lists them" +
                   (catalogue.resolve ? ", and an adapter of your own is FILE.py:CLASS" : ""));
}

/// Gives its exit status. An interrupt is passed on to it.
int run_in_a_fork(const Arguments& arguments, const Catalogue& catalogue) {
  std::cout.flush();
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail_system("start a replay");
  if (child == 0) {
    become_child_of(parent);
    _exit(run_command(arguments, catalogue));
  }
  int status = 0;
  for (bool told = false; waitpid(child, &status, WNOHANG) == 0; usleep(10'000)) {
    if (interrupted() && !std::exchange(told, true)) kill(child, SIGTERM);
  }
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  return interrupted() ? exit_code::interrupted : exit_code::broken;
}

/// Each subject needs a process of its own. A finding outweighs any other status.
int replay_on_each_subject(const Options& options, const Catalogue& catalogue,
                           const std::map<std::string, Arguments>& paths) {
  if (options.json || options.junit) {
    throw UsageError(
        "hookproof: these files were found on several subjects, and --json and --junit describe "
        "one; replay each subject's files apart, or choose a subject for all with --subject");
  }
  Arguments common{"replay", "--hang-seconds=" + std::to_string(options.hang_seconds)};
  if (options.trace) common.emplace_back("--trace");
  if (options.no_known) common.emplace_back("--no-known");
  if (options.device) common.push_back("--device=" + *options.device);
  for (const std::string& path : options.known) common.push_back("--known=" + path);
  catch_interrupts();
  int worst = exit_code::clean;
  for (const auto& [subject, files] : paths) {
    Arguments arguments = common;
    for (const std::string& file : files)
      arguments.push_back(file.starts_with('-') ? "./" + file : file);
    const int status = interrupted() ? exit_code::interrupted : run_in_a_fork(arguments, catalogue);
    if (worst != exit_code::finding)
      worst = status == exit_code::finding ? status : std::max(worst, status);
  }
  return worst;
}

int run_on_subject(const Options& options, const CatalogueEntry& subject) {
  using enum Options::Verb;
  const ChildReaper reaper;
  try {
    switch (options.verb) {
      case reproduce: return export_file(options, subject);
      case replay: return replay_files(options, subject);
      case shrink: return shrink_file(options, subject);
      case fuzz: return run_campaign(options, subject);
      case minimise: return minimise_campaign(options, subject);
      default: return check_subject(options, subject);
    }
  } catch (const Stopped&) {
    report_interrupted_start(options, subject.name);
    return exit_code::interrupted;
  }
}

int dispatch(Options options, const Catalogue& catalogue, const Arguments& arguments) {
  using enum Options::Verb;
  if (options.verb == subjects) return list_subjects(options, catalogue, arguments);
  if (options.verb == report) return report_campaign(options);
  if (options.verb == promote) return promote_finding(options);
  const bool campaign = options.verb == fuzz || options.verb == minimise;
  if (campaign) options = campaign_options(std::move(options), catalogue.default_subject);
  if (!campaign && options.verb != check && !options.subject) {
    const auto files =
        options.verb == replay
            ? read_programs(options.paths)
            : std::vector{read_one_program(options.paths.front(), arguments.front())};
    const auto paths = by_recorded_subject(files);
    if (paths.size() > 1) return replay_on_each_subject(options, catalogue, paths);
    options.subject_is_recorded = !paths.contains("");
    if (options.subject_is_recorded) options.subject = paths.begin()->first;
    options.no_known |= options.subject_is_recorded && options.known.empty() &&
                        std::ranges::any_of(files, was_found_with_no_known, &ProgramFile::source);
  }
  const CatalogueEntry subject = find_subject(options, catalogue, arguments);
  if (campaign && subject.before_campaign) subject.before_campaign();
  return run_on_subject(options, subject);
}

}  // namespace

int run_command(const Arguments& arguments, const Catalogue& catalogue) {
  try {
    const auto options = parse_options(arguments);
    const int status = options ? dispatch(*options, catalogue, arguments) : exit_code::clean;
    if (!std::cout.flush()) throw EnvironmentError("cannot write to standard output");
    return status;
  } catch (const UsageError& error) {
    std::cerr << printable(error.what()) << '\n';
    return exit_code::usage;
  } catch (const EnvironmentError& error) {
    std::cerr << "hookproof: " << printable(error.what()) << '\n';
  } catch (const std::exception& error) {
    std::cerr << "hookproof: internal error: " << printable(error.what()) << '\n';
  }
  return exit_code::broken;
}

int run(int argc, const char* const* argv, const std::string& name,
        std::unique_ptr<Library> library) {
  setenv("HOOKPROOF_COMMAND", argv[0], 0);
  const CatalogueEntry entry{name, "this program's registry", [&] { return std::move(library); }};
  return run_command({argv + 1, argv + argc}, {{entry}, name});
}

}  // namespace hookproof
