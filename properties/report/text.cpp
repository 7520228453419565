#include <algorithm>
#include <iomanip>
#include <ostream>
#include <sstream>

#include "model/format.h"
#include "properties/report/describe.h"
#include "properties/report/report.h"
#include "properties/report/side_by_side.h"

namespace hookproof {
namespace {

/// A longer listing shows this many lines from each end.
constexpr std::size_t listing_margin = 30;

std::string shell_word(const std::string& word) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@";
  if (word.find_first_not_of(plain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char byte : word) quoted += byte == '\'' ? std::string("'\\''") : std::string(1, byte);
  return quoted + "'";
}

/// Up to the failing step, which is marked.
void print_listing(std::ostream& out, const Source& source, std::size_t step) {
  const auto& [modules, operations] = source.program;
  const std::size_t count = modules.size() + step + 1;
  for (std::size_t i = 0; i < count; ++i) {
    if (i == listing_margin && count > 2 * listing_margin + 1) {
      out << "         ... " << counted(count - 2 * listing_margin, "more line") << '\n';
      i = count - listing_margin;
    }
    out << (i + 1 == count ? "  >" : "   ") << std::setw(4);
    if (i < modules.size()) {
      out << source.module_positions[i].line << "  "
          << format_declaration(modules, static_cast<ModuleId>(i));
    } else if (const std::size_t index = i - modules.size(); index < operations.size()) {
      out << source.operation_positions[index].line << "  "
          << format_operation(modules, operations[index]);
    } else {
      out << "" << "  " << last_step;
    }
    out << '\n';
  }
}

void print_known(std::ostream& out, const FiledFinding& filed, const std::string& bug) {
  out << "Known: " << describe_failure(filed.source, filed.finding.failure) << "\n  " << bug
      << "\n\n";
}

}  // namespace

std::string describe_versions(const Report& report) {
  std::string text;
  for (const auto& [package, version] : report.versions) {
    text.append(text.empty() ? "" : ", ").append(package).append(" ").append(version);
  }
  return text.empty() ? report.subject : text;
}

std::string replay_command(const Report& report, const std::string& file) {
  return report.variables + shell_word(report.command) + " replay " +
         shell_word(file.starts_with('-') ? "./" + file : file) + " --subject " +
         shell_word(report.subject) + (report.device == "cpu" ? "" : " --device " + report.device) +
         (report.ignores_known ? " --no-known" : "");
}

void print_finding(std::ostream& out, const Report& report, const FiledFinding& filed) {
  const Failure& failure = filed.finding.failure;
  if (filed.known && report.is_search()) return print_known(out, filed, *filed.known);
  if (filed.follows && filed.file) {
    out << "  Perhaps the same cause. " << describe_failure(filed.source, failure) << "\n    "
        << counted(filed.finding.program.operations.size(), "operation") << ", in " << *filed.file
        << "\n\n";
    return;
  }
  out << describe_failure(filed.source, failure) << '\n';
  if (filed.finding.flaky) {
    out << "This is flaky: it did not repeat in a fresh process, so it is not shrunk.\n"
           "If it needs state that earlier programs left behind, the same run shows it again.\n";
  }
  if (filed.finding.cut_short)
    out << "Shrinking ran out of time, so a shorter program may exist.\n";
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
  out << "  tested  " << describe_versions(report) << ", on " << report.device << '\n';
  if (filed.file) {
    out << "  file    " << *filed.file << '\n'
        << "  replay  " << replay_command(report, *filed.file) << '\n';
    if (filed.known) out << "  known   " << *filed.known << '\n';
  } else {
    out << "  It could not be saved, so here is the whole file:\n\n"
        << format(filed.source.program);
  }
  out << '\n';
}

void print_trace(std::ostream& out, const Source& source, const std::vector<Step>& trace) {
  const auto& [modules, operations] = source.program;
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
    for (const Fact& fact : step.facts) out << indent << describe_fact(fact) << '\n';
    if (step.outcome != Outcome::done) out << indent << describe_outcome(step) << '\n';
  }
  out << '\n';
}

}  // namespace hookproof
