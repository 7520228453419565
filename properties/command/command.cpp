#include "properties/command/command.h"

#include <algorithm>
#include <iomanip>
#include <iostream>

#include "properties/command/verbs.h"

namespace hookproof {
namespace {

int list_subjects(const Options& options, const Catalogue& catalogue) {
  for (const CatalogueEntry& entry : catalogue.subjects) {
    if (entry.hidden && !options.all) continue;
    std::cout << std::left << std::setw(options.all ? 32 : 12) << entry.name << entry.summary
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

const CatalogueEntry& find_subject(const std::string& name, const Catalogue& catalogue) {
  const auto found = std::find_if(catalogue.subjects.begin(), catalogue.subjects.end(),
                                  [&](const CatalogueEntry& entry) { return entry.name == name; });
  if (found != catalogue.subjects.end()) return *found;
  if (catalogue.hand_over) catalogue.hand_over();
  throw UsageError("hookproof: unknown subject '" + name + "'; `hookproof subjects` lists them");
}

int dispatch(const Options& options, const Catalogue& catalogue) {
  if (options.verb == Options::Verb::subjects) return list_subjects(options, catalogue);
  const CatalogueEntry& subject = find_subject(options.subject, catalogue);
  if (options.verb == Options::Verb::replay) return replay_files(options, subject);
  if (options.verb == Options::Verb::shrink) return shrink_file(options, subject);
  return check_subject(options, subject);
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

}  // namespace hookproof
