#include "properties/command/command.h"

#include <algorithm>
#include <cstdlib>
#include <iomanip>
#include <iostream>

#include "properties/command/verbs.h"

namespace hookproof {
namespace {

int list_subjects(const Options& options, const Catalogue& catalogue) {
  for (const CatalogueEntry& entry : catalogue.subjects) {
    if (entry.hidden && !options.all) continue;
    std::cout << std::left << std::setw(options.all ? 36 : 22) << entry.name << entry.summary
              << '\n';
  }
  std::cout.flush();
  try {
    if (catalogue.hand_over) catalogue.hand_over();
  } catch (const EnvironmentError& error) {
    std::cerr << "hookproof: " << error.what() << '\n';
  }
  return exit_code::clean;
}

CatalogueEntry find_subject(const Options& options, const Catalogue& catalogue) {
  if (!options.subject && catalogue.usual.empty()) {
    throw UsageError("hookproof: name a subject; `hookproof subjects` lists them");
  }
  const std::string name = options.subject.value_or(catalogue.usual);
  const auto found = std::find_if(catalogue.subjects.begin(), catalogue.subjects.end(),
                                  [&](const CatalogueEntry& entry) { return entry.name == name; });
  if (found != catalogue.subjects.end()) return *found;
  if (catalogue.hand_over) catalogue.hand_over();
  if (auto entry = catalogue.resolve ? catalogue.resolve(name) : std::nullopt) return *entry;
  throw UsageError("hookproof: unknown subject '" + name + "'; `hookproof subjects` lists them" +
                   (catalogue.resolve ? ", and an adapter of your own is FILE.py:CLASS" : ""));
}

int dispatch(Options options, const Catalogue& catalogue) {
  using enum Options::Verb;
  if (options.verb == subjects) return list_subjects(options, catalogue);
  if (options.verb == report) return report_campaign(options);
  if (options.verb == promote) return promote_finding(options);
  const bool campaign = options.verb == fuzz || options.verb == minimise;
  if (campaign) options = campaign_options(std::move(options), catalogue.usual);
  const CatalogueEntry subject = find_subject(options, catalogue);
  if (campaign && subject.before_campaign) subject.before_campaign();
  switch (options.verb) {
    case reproduce: return export_file(options, subject);
    case replay: return replay_files(options, subject);
    case shrink: return shrink_file(options, subject);
    case fuzz: return run_campaign(options, subject);
    case minimise: return minimise_campaign(options, subject);
    default: return check_subject(options, subject);
  }
}

}  // namespace

int run_command(const std::vector<std::string>& arguments, const Catalogue& catalogue) {
  try {
    const auto options = parse_options(arguments);
    const int status = options ? dispatch(*options, catalogue) : exit_code::clean;
    if (!std::cout.flush()) throw EnvironmentError("cannot write to standard output");
    return status;
  } catch (const UsageError& error) {
    std::cerr << error.what() << '\n';
    return exit_code::usage;
  } catch (const EnvironmentError& error) {
    std::cerr << "hookproof: " << error.what() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "hookproof: internal error: " << error.what() << '\n';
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
