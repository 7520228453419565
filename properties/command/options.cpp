#include "properties/command/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <limits>

#include "properties/engine/generate/exhaustive.h"
#include "properties/engine/worker/pool.h"

namespace hookproof {
namespace {

/// CLI11's own conversion wraps negative numbers, clamps huge ones and reads 010 as octal.
template <class Number, class Target>
CLI::Option* add_number(CLI::App& command, const std::string& name, const std::string& help,
                        Target& target, const std::string& wanted, Number least,
                        Number most = std::numeric_limits<Number>::max()) {
  const auto read = [=, &target](const std::string& text) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    const bool is_in_range = number >= least && number <= most;  // NaN is in no range.
    if (error != std::errc() || end != text.data() + text.size() || !is_in_range) {
      throw CLI::ValidationError(name + " takes " + wanted + ", not '" + text + "'");
    }
    target = number;
  };
  return command.add_option_function<std::string>(name, read, help);
}

template <class Target>
CLI::Option* add_count(CLI::App& command, const std::string& name, const std::string& help,
                       Target& target, std::size_t most = SIZE_MAX) {
  const std::string wanted = most == SIZE_MAX ? "a whole number above 0"
                                              : "a whole number from 1 to " + std::to_string(most);
  return add_number<std::size_t>(command, name, help, target, wanted, 1, most)->type_name("N");
}

CLI::Option* add_text(CLI::App& command, const std::string& name, const std::string& help,
                      std::optional<std::string>& target) {
  return command.add_option_function<std::string>(
      name, [&target](const std::string& text) { target = text; }, help);
}

void add_search(CLI::App& command, Options& options) {
  add_number(command, "--seconds", "Search this long after start-up [10]", options.seconds,
             "a number above 0", std::numeric_limits<double>::denorm_min())
      ->each([&](const std::string&) { options.seconds_given = true; })
      ->type_name("S");
  add_number<std::uint64_t>(command, "--seed", "Where the random choices begin [random]",
                            options.seed, "a whole number below 2^64", 0)
      ->envname("HOOKPROOF_SEED")
      ->type_name("K");
  command.add_flag("--first", options.first, "Stop at the first finding");
  command.add_flag("--training", options.training, "Let a sweep try the toggles for training too");
  command.add_flag("--details", options.details, "List each known bug");
  add_text(command, "--scheduler", "Run on the workers of this Dask scheduler", options.scheduler)
      ->type_name("ADDRESS");
  command.add_flag("--round", options.round)->group("");
}

void add_budgets(CLI::App& check, Options& options) {
  add_count(check, "--programs", "Run this many programs instead", options.programs)
      ->excludes("--seconds");
  auto* exhaustive = add_count(check, "--exhaustive", "Run every program up to this length instead",
                               options.exhaustive, Enumeration::deepest);
  exhaustive->type_name("DEPTH")->excludes("--programs", "--profile");
  add_count(check, "--modules", "Modules in those programs [1]", options.modules,
            Enumeration::max_modules)
      ->needs(exhaustive);
  const auto read_shard = [&](const std::string& text) {
    auto& [shard, shards] = options.shard;
    const char* end = text.data() + text.size();
    const auto slash = std::from_chars(text.data(), end, shard).ptr;
    if (*slash != '/' || std::from_chars(slash + 1, end, shards).ptr != end || shard == 0 ||
        shard > shards || shards > 1'000'000) {
      throw CLI::ValidationError("--shard takes I/N, with I from 1 to N, not '" + text + "'");
    }
    --shard;
  };
  check.add_option_function<std::string>("--shard", read_shard, "Run only this share of them")
      ->type_name("I/N")
      ->needs(exhaustive)
      ->excludes("--scheduler");
  add_count(check, "--jobs", "Workers [one for each core if the budget is in seconds, or else 1]",
            options.jobs, Pool::most_jobs);
  add_text(check, "--markdown", "Also write a network's table, or else the findings, as Markdown",
           options.markdown)
      ->type_name("FILE");
  add_text(check, "--html", "Also write the report as a page", options.html)
      ->type_name("FILE")
      ->each([&](const std::string&) { options.with_scripts = true; });
  check.add_flag("--with-scripts", options.with_scripts)->group("");
}

void add_against(CLI::App& check, Options& options) {
  auto* folder =
      add_text(check, "--against",
               "Fail only for what is worse than with this folder first on the Python path",
               options.against);
  auto* revision =
      add_text(check, "--against-rev", "The same, with this revision of the library's git checkout",
               options.against_rev);
  folder->type_name("FOLDER")
      ->check(CLI::ExistingDirectory.description(""))
      ->excludes("--scheduler");
  revision->type_name("REV")->excludes(folder)->excludes("--scheduler");
}

void add_campaign(CLI::App& fuzz, Options& options) {
  fuzz.get_option("--seconds")->required()->description("Search this long");
  fuzz.add_option("--out", options.out, "The campaign's folder; the same one again resumes it")
      ->type_name("DIR")
      ->required();
  add_count(fuzz, "--jobs", "Workers [one for each core, or each thread of the cluster]",
            options.jobs, Pool::most_jobs);
  fuzz.add_flag("--unguided", options.is_unguided)->group("");
  fuzz.add_option("--from", options.paths,
                  "Programs to begin from, which are only read; repeatable")
      ->type_name("PATH")
      ->allow_extra_args(false);
}

void add_profiles(CLI::App& command, Options& options) {
  const auto read = [&](const std::vector<std::string>& names) {
    options.profiles = profiles_named(names);
    options.profile_given = true;
  };
  std::vector<std::string> choices(profile_names.begin(), profile_names.end());
  choices.emplace_back("all");
  command
      .add_option_function<std::vector<std::string>>(
          "--profile", read, "Which operations to draw; several with commas [all]")
      ->type_name("P")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::IsMember(choices));
}

void add_limits(CLI::App& command, Options& options) {
  add_number(command, "--hang-seconds",
             "A step that is silent this long has hung [20, or more for a slow network]",
             options.hang_seconds, "a number from 0.1 to 1000000", 0.1, 1e6)
      ->type_name("S");
  add_count(command, "--memory-mb",
            "How much memory one program may add [1024, or more for a large network]",
            options.memory_megabytes);
}

void add_group(CLI::App& command, Options& options, OptionGroup group, const Verb& verb) {
  const char* subject_help = "What to check; see `hookproof subjects`";
  switch (group) {
    case OptionGroup::search:
      add_text(command, "SUBJECT", subject_help, options.subject);
      add_profiles(command, options);
      return add_search(command, options);
    case OptionGroup::budgets: return add_budgets(command, options);
    case OptionGroup::against: return add_against(command, options);
    case OptionGroup::earlier:
      command.group("")->add_option("--sockets", options.sockets)->required();
      return;
    case OptionGroup::exporting:
      command.add_flag("--pytest", options.pytest, "Print a short test to put in a pull request");
      command
          .add_flag("--issue", options.issue, "Print a bug report in Markdown, with a plain script")
          ->excludes("--pytest");
      return;
    case OptionGroup::campaign: return add_campaign(command, options);
    case OptionGroup::campaign_folder:
      command.add_option("DIR", options.out, "A campaign's folder")->required();
      return;
    case OptionGroup::promotion:
      command
          .add_option("--to", options.regressions, "The regressions' folder [corpus/regressions]")
          ->type_name("DIR");
      command.add_option("--name", options.name, "Its name there [the file's own]")
          ->type_name("NAME");
      return;
    case OptionGroup::programs:
      command.add_option("PATH", options.paths, "Program files, or folders of .hooks files")
          ->required();
      command.add_flag("--trace", options.trace, "Print every event");
      return;
    case OptionGroup::one_program:
      command.add_option("FILE", options.paths, verb.file_help)->required()->expected(1);
      return;
    case OptionGroup::subject:
      add_text(command, "--subject", subject_help, options.subject)->type_name("SUBJECT");
      return;
    case OptionGroup::out:
      command.add_option("--out", options.out, "Where findings are saved [hookproof-findings]")
          ->type_name("DIR");
      return;
    case OptionGroup::known:
      command
          .add_option("--known", options.known, "Further known bugs: a file or folder; repeatable")
          ->type_name("PATH")
          ->allow_extra_args(false);
      command
          .add_option("--accept", options.accepted,
                      "Pass in spite of this known cause in a library, or `all`; repeatable")
          ->type_name("CAUSE")
          ->delimiter(',')
          ->allow_extra_args(false);
      command.add_flag("--no-known", options.no_known, "Count known bugs as new");
      add_text(command, "--junit", "Also write a JUnit XML report", options.junit)
          ->type_name("FILE");
      add_text(command, "--brief", "", options.brief)->group("");
      return;
    case OptionGroup::device:
      add_text(command, "--device",
               "Where the modules run [cpu, or virtual for what needs an accelerator]",
               options.device)
          ->type_name("D")
          ->check(CLI::IsMember(std::vector<std::string>(devices.begin(), devices.end())));
      return add_limits(command, options);
    case OptionGroup::json:
      command.add_flag("--json", options.json, "Print one JSON object and nothing else");
      if (verb.has(OptionGroup::programs)) command.get_option("--json")->excludes("--trace");
      return;
    case OptionGroup::all: command.add_flag("--all", options.all, "List the seeded faults too");
  }
}

}  // namespace

std::vector<std::string> Options::limit_arguments() const {
  std::vector<std::string> arguments;
  if (hang_seconds) arguments.push_back("--hang-seconds=" + std::to_string(*hang_seconds));
  if (memory_megabytes) arguments.push_back("--memory-mb=" + std::to_string(*memory_megabytes));
  if (with_scripts) arguments.emplace_back("--with-scripts");
  if (training) arguments.emplace_back("--training");
  return arguments;
}

std::vector<Profile> profiles_named(const std::vector<std::string>& names) {
  std::vector<Profile> profiles;
  for (std::size_t i = 0; i < profile_names.size(); ++i) {
    if (std::ranges::count(names, profile_names[i]) > 0 && std::ranges::count(names, "all") == 0) {
      profiles.push_back(static_cast<Profile>(i));
    }
  }
  return profiles;
}

std::optional<Options> parse_options(std::vector<std::string> arguments,
                                     const std::vector<Verb>& verbs) {
  Options options;
  CLI::App app("Finds bugs in neural-network hook registries, and the shortest program for each.",
               "hookproof");
  app.footer(
      "To begin:\n"
      "  hookproof check transformers:whisper  check an architecture's features\n"
      "  hookproof check 'transformers:qwen*'  check each architecture that matches\n"
      "  hookproof check diffusers             search a library, past its known bugs\n"
      "  hookproof check ours.py:net           check a hookproof.Network of your own\n"
      "  hookproof check ours.py:Ours          check a hookproof.Adapter of your own\n"
      "  hookproof subjects                    what can be checked here\n"
      "  hookproof check --help                a verb's options\n\n"
      "Exit status: 0 clean, 1 a finding, 2 bad usage or input, 3 a broken environment.");
  app.set_version_flag("--version", "hookproof " HOOKPROOF_VERSION);
  app.require_subcommand(0, 1);
  for (const Verb& verb : verbs) {
    CLI::App& command = *app.add_subcommand(verb.name, verb.help);
    command.callback([&options, &verb] { options.verb = &verb; });
    for (const OptionGroup group : verb.takes) add_group(command, options, group, verb);
  }

  try {
    std::ranges::reverse(arguments);
    app.parse(arguments);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw UsageError(std::string("hookproof: ") + error.what() + "\nSee `hookproof " +
                     (chosen.empty() ? "" : chosen.front()->get_name() + " ") + "--help`.");
  }
  if (app.get_subcommands().empty()) throw UsageError(app.help());
  if (options.exhaustive) options.profiles = {Profile::core};
  return options;
}

}  // namespace hookproof
