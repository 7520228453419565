#include "fuzz/folder/record.h"

#include <nlohmann/json.hpp>

#include "properties/command/options.h"

namespace hookproof {

// NOLINTBEGIN(misc-use-internal-linkage, bugprone-macro-parentheses)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Row, expected, actual, differs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Sample, seconds, programs, operations,
                                                situation_marks, code_marks, megabytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ChainLink, name, flags, removed, blamed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(ChainPicture, module, links)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(FindingRecord, file, message, replay, program,
                                                lines, failing_line, rows, chains, flaky, follows,
                                                suspects, before, upstream, first_difference,
                                                script)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Record, format, subject, device, second_device,
                                                profile, tested, feedback, runs, cpu_seconds,
                                                counts, samples, findings, cured, known,
                                                not_exercised, coverage, libraries,
                                                earlier_libraries, surveyed, growth, members,
                                                sweep_key, training)
// NOLINTEND(misc-use-internal-linkage, bugprone-macro-parentheses)

std::string to_text(const Record& record) {
  return nlohmann::json(record).dump(1, ' ', false, nlohmann::json::error_handler_t::replace) +
         '\n';
}

Record record_from(const std::string& text, const std::string& path) {
  try {
    const auto json = nlohmann::json::parse(text);
    if (const int format = json.at("format"); format < 1 || format > Record().format) {
      throw UsageError(path + ": unknown format version " + std::to_string(format) +
                       "; this release reads 1 and 2");
    }
    return json.get<Record>();
  } catch (const nlohmann::json::exception& error) {
    throw UsageError(path + ": this is not a campaign's record: " + error.what() +
                     "\nWithout the file, the campaign resumes from its corpus and findings.");
  }
}

}  // namespace hookproof
