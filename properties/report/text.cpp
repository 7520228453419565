#include <filesystem>
#include <iomanip>
#include <ostream>
#include <sstream>

#include "model/program/printable.h"
#include "model/text/format.h"
#include "properties/report/describe.h"
#include "properties/report/report.h"
#include "properties/report/side_by_side.h"

namespace hookproof {
namespace {

/// A longer listing shows this many lines from each end.
constexpr std::size_t listing_margin = 30;

/// Prints the program up to the failing step, and marks that step.
void print_listing(std::ostream& out, const Source& source, std::size_t step) {
  const std::vector<Operation>& operations = source.program.operations;
  const std::vector<std::string> declarations = format_declarations(source.program);
  const std::size_t count = declarations.size() + step + 1;
  for (std::size_t i = 0; i < count; ++i) {
    if (i == listing_margin && count > 2 * listing_margin + 1) {
      out << "         ... " << counted(count - 2 * listing_margin, "more line") << '\n';
      i = count - listing_margin;
    }
    out << (i + 1 == count ? "  >" : "   ") << std::setw(4);
    if (i < declarations.size()) {
      out << source.module_positions[i].line << "  " << declarations[i];
    } else if (const std::size_t index = i - declarations.size(); index < operations.size()) {
      out << source.operation_positions[index].line << "  "
          << format_operation(source.program.modules, operations[index]);
    } else {
      out << "" << "  " << last_step;
    }
    out << '\n';
  }
}

void print_known(std::ostream& out, const FiledFinding& filed, const std::string& bug) {
  out << (filed.needs_hook ? "Known: " : "Known, and it needs no hook: ")
      << describe_failure(filed.source, filed.finding.failure) << "\n  " << bug;
  if (filed.witnesses.size() > 1) {
    out << ", and " << counted(filed.witnesses.size() - 1, "more program") << " of the same cause";
  }
  out << "\n\n";
}

void print_earlier(std::ostream& out, const std::vector<Program>& earlier) {
  out << "No single program shows this. It follows " << counted(earlier.size(), "other")
      << " in the same process:\n\n";
  std::size_t left = listing_margin;
  for (const Program& program : earlier) {
    std::istringstream lines(format(program));
    std::string line;
    for (std::getline(lines, line); std::getline(lines, line);) {
      if (left-- == 0) return void(out << "         ... and more in the file\n\nThen:\n");
      out << "         " << line << '\n';
    }
    out << '\n';
  }
  out << "Then:\n";
}

void print_in_full(std::ostream& out, const Report& report, const FiledFinding& filed) {
  const Failure& failure = filed.finding.failure;
  out << (report.against ? "Newly broken. " : "") << describe_failure(filed.source, failure)
      << '\n';
  if (filed.finding.flaky) {
    out << "This is flaky: it did not fail again in a fresh process, so it may not be shrunk.\n";
  }
  if (filed.finding.cut_short) out << "Shrinking was stopped, so a shorter program may exist.\n";
  if (!filed.finding.program.earlier.empty()) print_earlier(out, filed.finding.program.earlier);
  out << '\n';
  print_listing(out, filed.source, failure.step);
  out << '\n';
  print_side_by_side(out, filed.source, failure.expected, failure.actual);
  out << '\n';
  if (const auto rest = failure.actual.message.find('\n'); rest != std::string::npos) {
    std::istringstream traceback(failure.actual.message.substr(rest + 1));
    std::string line;
    for (std::size_t left = listing_margin; left > 0 && std::getline(traceback, line); --left) {
      if (!line.empty()) out << "    " << line << '\n';
    }
    out << '\n';
  }
  if (!filed.first_difference.empty())
    out << "  differs first in " << filed.first_difference << '\n';
  for (std::size_t i = 0; i < std::min(filed.suspects.size(), suspects_shown); ++i)
    out << (i == 0 ? "  look at " : "          ") << describe_suspect(filed.suspects[i]) << '\n';
  for (const auto& [label, text] : describe_upstream(filed))
    out << "  " << std::left << std::setw(8) << label << std::right << text << '\n';
  out << "  tested  " << describe_versions(report) << ", on " << filed.device << '\n';
  if (!filed.before.empty()) out << "  before  " << filed.before << '\n';
  if (filed.file) {
    out << "  file    " << *filed.file << '\n';
    if (!report.command.empty()) out << "  replay  " << replay_command(report, filed) << '\n';
    if (filed.known) out << "  known   " << *filed.known << '\n';
  } else {
    out << "  It could not be saved, so here is the whole file:\n\n"
        << format(filed.source.program);
  }
  if (filed.others > 0) {
    out << "  others  " << counted(filed.others, "more program")
        << " with perhaps the same cause, in " << filed.folder_of_others << '\n';
  }
  out << '\n';
}

}  // namespace

std::string describe_versions(const Report& report) {
  const std::string text = joined(report.versions, ", ",
                                  [](const auto& each) { return each.first + " " + each.second; });
  return text.empty() ? report.subject : text;
}

std::string one_line(const Program& program) {
  const std::string text =
      joined(program.operations, "; ", std::bind_front(format_operation, program.modules));
  return program.network.empty() ? text : "on " + program.network + ": " + text;
}

std::string describe_suspect(const Suspect& suspect) {
  // An installed file is shown from its package on, and one in the working folder from there.
  std::string file = suspect.file;
  std::error_code ignored;
  const std::string here = std::filesystem::current_path(ignored) / "";
  if (const std::size_t at = file.rfind("-packages/"); at != std::string::npos) {
    file.erase(0, file.find('/', at) + 1);
  } else if (file.starts_with(here)) {
    file.erase(0, here.size());
  }
  return suspect.function + ", at " + file + ":" + std::to_string(suspect.line);
}

std::vector<std::pair<std::string, std::string>> describe_upstream(const FiledFinding& filed) {
  if (!filed.upstream) return {};
  const UpstreamCause& cause = *filed.upstream;
  std::vector<std::pair<std::string, std::string>> lines{
      {"cause",
       joined(std::vector{cause.name + ", a known bug of the library's", cause.thread}, ": ")}};
  if (!cause.workaround.empty()) lines.emplace_back("avoid", cause.workaround);
  if (!cause.is_accepted) lines.emplace_back("accept", "--accept " + cause.name);
  return lines;
}

std::string shell_word(const std::string& word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@";
  if (!word.empty() && word.find_first_not_of(plain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char byte : word) {
    const std::string shown = printable({&byte, 1});
    quoted += byte == '\'' ? "'\\''" : shown.size() > 1 ? "'$'" + shown + "''" : shown;
  }
  return quoted + "'";
}

const std::string& subject_of(const Report& report, const FiledFinding& filed) {
  return filed.architecture.empty() ? report.subject : filed.architecture;
}

std::string replay_command(const Report& report, const FiledFinding& filed) {
  const std::string file = filed.file.value_or("");
  const bool is_usual = filed.device == "cpu" && report.device == "cpu";
  return report.variables + shell_word(report.command) + " replay " +
         shell_word(file.starts_with('-') ? "./" + file : file) + " --subject " +
         shell_word(subject_of(report, filed)) + (is_usual ? "" : " --device " + filed.device) +
         (report.ignores_known ? " --no-known" : "");
}

std::string describe_finding(const Report& report, const FiledFinding& filed) {
  std::ostringstream text;
  if (!filed.architecture.empty() && !filed.known && !filed.follows)
    text << "On " << filed.architecture << ":\n";
  if (filed.known && report.is_search()) {
    print_known(text, filed, *filed.known);
  } else if (filed.follows && filed.file) {
    text << "  Perhaps the same cause. " << describe_failure(filed.source, filed.finding.failure)
         << "\n    "
         << (filed.finding.program.family() == Family::network
                 ? one_line(filed.finding.program)
                 : counted(filed.finding.program.operations.size(), "operation"))
         << ", in " << *filed.file << "\n\n";
  } else {
    print_in_full(text, report, filed);
  }
  return printable(text.str());
}

void print_trace(std::ostream& out, const Source& source, const std::vector<Step>& trace) {
  const auto& [modules, operations, earlier, network] = source.program;
  for (std::size_t i = 0; i < trace.size(); ++i) {
    if (i < operations.size()) {
      out << std::setw(7) << source.operation_positions[i].line << "  "
          << format_operation(modules, operations[i]) << '\n';
    } else {
      out << "         " << last_step << '\n';
    }
    const Step& step = trace[i];
    constexpr std::string_view indent = "             ";
    for (const Event& event : step.events) out << indent << describe_event(source, event) << '\n';
    for (const Observation& observation : step.observations)
      out << indent << printable(describe_observation(observation)) << '\n';
    if (step.outcome != Outcome::done) out << indent << describe_outcome(step) << '\n';
  }
  out << '\n';
}

}  // namespace hookproof
