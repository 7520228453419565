#include "properties/report/findings_test.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "model/text/format.h"
#include "properties/report/describe.h"
#include "properties/report/report.h"

namespace hookproof {
namespace {

namespace fs = std::filesystem;

/// Relative to the repository's root.
fs::path folder_of_this_test() {
  const testing::TestInfo& test = *testing::UnitTest::GetInstance()->current_test_info();
  std::string name = std::string(test.test_suite_name()) + "." + test.name();
  std::ranges::replace(name, '/', '-');
  return fs::path("hookproof-findings/tests") / name;
}

FiledFinding keep(const Finding& finding, const fs::path& file) {
  const std::string text = format(finding.program);
  const fs::path path = HOOKPROOF_ROOT / file;
  std::error_code ignored;  // The write then fails, and the report has the whole program.
  fs::create_directories(path.parent_path(), ignored);
  const bool saved = (std::ofstream(path) << text).flush().good();
  return {finding, parse(text), saved ? std::optional(file.string()) : std::nullopt};
}

}  // namespace

std::string keep_and_report(const SearchResult& result, const std::string& subject,
                            std::uint64_t seed, const std::string& device) {
  Report report;
  report.command = HOOKPROOF_BINARY;
  report.subject = subject;
  report.device = device;
  std::ostringstream out;
  out << subject << ", seed " << seed << ": " << counted(result.findings.size(), "finding")
      << " in " << counted(result.programs, "program") << "\n\n";
  for (std::size_t i = 0; i < result.findings.size(); ++i) {
    const std::string name = "seed-" + std::to_string(seed) + "-" + std::to_string(i + 1);
    FiledFinding filed = keep(result.findings[i], folder_of_this_test() / (name + ".hooks"));
    filed.device = device;
    out << describe_finding(report, filed);
  }
  return out.str();
}

}  // namespace hookproof
