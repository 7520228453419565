#include "properties/command/command.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iomanip>
#include <iostream>

#include "model/program/printable.h"
#include "properties/command/interrupt.h"
#include "properties/command/invocation.h"
#include "properties/command/recorded.h"
#include "properties/command/verbs.h"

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

/// Returns the error for a subject that only a file names. Anyone may have written the file, so the
/// code that it names is imported only if the user names it too.
UsageError untrusted_subject_error(const std::string& subject, const Arguments& arguments) {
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
  const bool is_trusted = !options.subject_is_recorded || name.find(".py:") == std::string::npos;
  if (auto entry = catalogue.resolve && is_trusted ? catalogue.resolve(name) : std::nullopt) {
    if (entry->members && !options.searches()) {
      throw UsageError("hookproof: " + options.verb->name + " takes one architecture, and only " +
                       "check and fuzz take a sweep such as " + shell_word(name));
    }
    return *entry;
  }
  if (options.subject_is_recorded) throw untrusted_subject_error(name, arguments);
  throw UsageError("hookproof: unknown subject '" + name + "'; `hookproof subjects` lists them" +
                   (catalogue.resolve ? ". An architecture is like transformers:llama, and a "
                                        "network or an adapter of your own is FILE.py:NAME"
                                      : ""));
}

/// Runs the command in a fork and returns its exit status. An interrupt is passed on to the fork.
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

/// Replays each subject's files in a separate process. A finding outranks any other exit status.
int replay_on_each_subject(const Options& options, const Catalogue& catalogue,
                           const std::map<std::string, Arguments>& paths) {
  if (options.json || options.junit) {
    throw UsageError(
        "hookproof: these files were found on several subjects, and --json and --junit describe "
        "one; replay each subject's files apart, or choose a subject for all with --subject");
  }
  Arguments common = options.limit_arguments();
  common.insert(common.begin(), "replay");
  if (options.trace) common.emplace_back("--trace");
  if (options.no_known) common.emplace_back("--no-known");
  if (options.device) common.push_back("--device=" + *options.device);
  for (const std::string& path : options.known) common.push_back("--known=" + path);
  for (const std::string& cause : options.accepted) common.push_back("--accept=" + cause);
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
  const ChildReaper reaper;
  try {
    return options.verb->run(options, subject);
  } catch (const Stopped&) {
    report_interrupted_start(options, subject.name);
    return exit_code::interrupted;
  }
}

/// Returns the verbs in the order of the help text. Both arguments must outlive the result.
std::vector<Verb> verbs_of(const Catalogue& catalogue, const Arguments& arguments) {
  using enum OptionGroup;
  const auto check = [&](const Options& options, const CatalogueEntry& entry) {
    return check_subject(options, entry, catalogue);
  };
  std::vector<Verb> verbs{
      {"check",
       "Run random programs on a subject",
       {search, budgets, against, out, known, device, json},
       check},
      {"replay", "Run saved programs", {programs, subject, known, device, json}, replay_files},
      {.name = "shrink",
       .help = "Make a failing program as small as possible",
       .takes = {one_program, subject, out, device, json},
       .run = shrink_file,
       .file_help = "A program file, which is left as it is"},
      {.name = "export",
       .help = "Print a reproducer, a test or a bug report",
       .takes = {one_program, exporting, subject, device},
       .run = export_file,
       .file_help = "A program file",
       .prints_script = true}};
  verbs.insert(verbs.end(), catalogue.more_verbs.begin(), catalogue.more_verbs.end());
  verbs.push_back({.name = "promote",
                   .help = "Keep a finding as a regression",
                   .takes = {promotion, one_program},
                   .run_without_subject = promote_finding,
                   .file_help = "A finding's file"});
  verbs.push_back({.name = "serve-earlier",
                   .help = "Run programs for the check that has started this process",
                   .takes = {search, against, earlier, device},
                   .run = serve_earlier,
                   .prints_script = true});
  verbs.push_back({"subjects", "List what can be checked", {all}, {}, [&](const Options& options) {
                     return list_subjects(options, catalogue, arguments);
                   }});
  return verbs;
}

int dispatch(Options options, const Catalogue& catalogue, const Arguments& arguments) {
  const Verb& verb = *options.verb;
  if (verb.run_without_subject) return verb.run_without_subject(options);
  if (verb.open_campaign) {
    options = verb.open_campaign(std::move(options), catalogue.default_subject);
  } else if (!options.searches() && !options.subject) {
    const auto files = verb.has(OptionGroup::programs)
                           ? read_programs(options.paths)
                           : std::vector{read_one_program(options.paths.front(), verb.name)};
    const auto paths = by_recorded_subject(files);
    if (paths.size() > 1) return replay_on_each_subject(options, catalogue, paths);
    options.subject_is_recorded = !paths.contains("");
    if (options.subject_is_recorded) options.subject = paths.begin()->first;
    options.no_known |= options.subject_is_recorded && options.known.empty() &&
                        std::ranges::any_of(files, was_found_with_no_known, &ProgramFile::source);
  }
  const CatalogueEntry subject = find_subject(options, catalogue, arguments);
  if (verb.open_campaign && subject.before_campaign) subject.before_campaign();
  return run_on_subject(options, subject);
}

}  // namespace

int run_command(const Arguments& arguments, const Catalogue& catalogue) {
  try {
    const std::vector<Verb> verbs = verbs_of(catalogue, arguments);
    const auto options = parse_options(arguments, verbs);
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

}  // namespace hookproof
