#include "properties/command/options.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>

namespace hookproof {
namespace {

/// CLI11's own conversion wraps negative numbers, clamps huge ones and reads 010 as octal.
template <class Number>
CLI::Option* add_number(CLI::App& command, const std::string& name, const std::string& help,
                        const char* wanted, const std::function<bool(Number)>& accept) {
  const auto read = [=](const std::string& text) {
    Number number{};
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
    if (error != std::errc() || end != text.data() + text.size() || !accept(number)) {
      throw CLI::ValidationError(name + " takes " + wanted + ", not '" + text + "'");
    }
  };
  return command.add_option_function<std::string>(name, read, help);
}

void add_budget(CLI::App& check, Options& options) {
  auto* seconds = add_number<double>(check, "--seconds", "Search this long after start-up [10]",
                                     "a number above 0", [&](double number) {
                                       options.seconds = number;
                                       return std::isfinite(number) && number > 0;
                                     });
  auto* programs = add_number<std::size_t>(check, "--programs", "Run this many programs instead",
                                           "a whole number above 0", [&](std::size_t number) {
                                             options.programs = number;
                                             return number > 0;
                                           });
  auto* seed = add_number<std::uint64_t>(check, "--seed", "Repeat an earlier search [random]",
                                         "a whole number below 2^64", [&](std::uint64_t number) {
                                           options.seed = number;
                                           return true;
                                         });
  seconds->type_name("S");
  programs->type_name("N")->excludes(seconds);
  seed->type_name("K");
}

void add_profiles(CLI::App& command, Options& options) {
  const auto read = [&](const std::vector<std::string>& names) {
    for (std::size_t i = 0; i < profile_names.size(); ++i) {
      if (std::ranges::count(names, profile_names[i]) > 0 &&
          std::ranges::count(names, "all") == 0) {
        options.profiles.push_back(static_cast<Profile>(i));
      }
    }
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

}  // namespace

std::optional<Options> parse_options(std::vector<std::string> arguments) {
  Options options;
  CLI::App app("Finds bugs in neural-network hook registries, and the shortest program for each.",
               "hookproof");
  app.footer("Exit status: 0 clean, 1 a finding, 2 bad usage or input, 3 a broken environment.");
  app.require_subcommand(0, 1);
  const auto add_verb = [&](Options::Verb verb, const char* name, const char* help) {
    return app.add_subcommand(name, help)->callback([&options, verb] { options.verb = verb; });
  };
  using enum Options::Verb;
  auto* check_app = add_verb(check, "check", "Run random programs on a subject");
  auto* replay_app = add_verb(replay, "replay", "Run saved programs");
  auto* shrink_app = add_verb(shrink, "shrink", "Make a failing program as small as possible");
  auto* export_app =
      add_verb(reproduce, "export", "Print a reproducer that needs only the library");
  auto* subjects_app = add_verb(subjects, "subjects", "List what can be checked");

  const char* subject_help = "The registry to test; see `hookproof subjects`";
  const auto set_subject = [&](const std::string& name) { options.subject = name; };
  check_app->add_option_function<std::string>("SUBJECT", set_subject, subject_help);
  add_profiles(*check_app, options);
  add_budget(*check_app, options);
  check_app->add_flag("--first", options.first, "Stop at the first finding");

  replay_app->add_option("PATH", options.paths, "Program files, or folders of .hooks files")
      ->required();
  auto* trace = replay_app->add_flag("--trace", options.trace, "Print every event");
  shrink_app->add_option("FILE", options.paths, "A program file, which is left as it is")
      ->required()
      ->expected(1);
  export_app->add_option("FILE", options.paths, "A program file")->required()->expected(1);
  subjects_app->add_flag("--all", options.all, "List the seeded faults too");

  for (auto* command : {replay_app, shrink_app, export_app}) {
    command->add_option_function<std::string>("--subject", set_subject, subject_help)
        ->type_name("SUBJECT");
  }
  for (auto* command : {check_app, shrink_app}) {
    command->add_option("--out", options.out, "Where findings are saved [hookproof-findings]")
        ->type_name("DIR");
  }
  for (auto* command : {check_app, replay_app}) {
    command
        ->add_option("--known", options.known, "Further known bugs: a file or folder; repeatable")
        ->type_name("PATH")
        ->allow_extra_args(false);
    command->add_flag("--no-known", options.no_known, "Count known bugs as new");
    command
        ->add_option_function<std::string>(
            "--junit", [&](const std::string& path) { options.junit = path; },
            "Also write a JUnit XML report")
        ->type_name("FILE");
  }
  for (auto* command : {check_app, replay_app, shrink_app, export_app}) {
    command
        ->add_option_function<std::string>(
            "--device", [&](const std::string& name) { options.device = name; },
            "Where the modules run [cpu, or virtual for what needs an accelerator]")
        ->type_name("D")
        ->check(CLI::IsMember({"cpu", "virtual", "cuda"}));
  }
  for (auto* command : {check_app, replay_app, shrink_app}) {
    auto* json =
        command->add_flag("--json", options.json, "Print one JSON object and nothing else");
    if (command == replay_app) json->excludes(trace);
  }

  try {
    std::reverse(arguments.begin(), arguments.end());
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
  return options;
}

}  // namespace hookproof
