#include "fuzz/page/page.h"

#include <filesystem>

#include "model/text/format.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

/// Returns every hook that each module has had up to the failing line, according to the reference.
std::vector<ChainPicture> chains_of(const Finding& finding, const Rules& rules) {
  const Program& program = finding.program;
  Reference reference(program.modules, rules);
  for (std::size_t i = 0; i <= finding.failure.step && i < program.operations.size(); ++i) {
    reference.apply(program.operations[i]);
  }
  const Failure& failure = finding.failure;
  const std::vector<Module> nameless{{"", std::nullopt}};
  std::map<ModuleId, std::vector<ChainLink>> links;
  for (const Node& node : reference.history().nodes()) {
    if (node.added == never) continue;
    const std::string line = format_operation(nameless, {0, Add{"", node.spec()}});
    auto& chain = links[node.module];
    chain.insert(chain.begin(),
                 {node.hook.name, line.substr(std::min(line.size(), sizeof "add")), !node.alive(),
                  node.id == failure.expected_event.hook || node.id == failure.actual_event.hook});
  }
  std::vector<ChainPicture> chains;
  chains.reserve(links.size());
  for (auto& [module, chain] : links)
    chains.push_back({describe_module(program, module), std::move(chain)});
  return chains;
}

}  // namespace

FindingRecord picture_of(const FiledFinding& filed, const Report& report) {
  const Finding& finding = filed.finding;
  const auto& [modules, operations, earlier, network] = finding.program;
  const std::string file = filed.file.value_or("");
  FindingRecord record;
  record.file = std::filesystem::path(file).filename();
  record.message = describe_failure(filed.source, finding.failure);
  record.replay = replay_command(report, filed);
  record.program = format(finding.program);
  record.lines = format_declarations(finding.program);
  record.failing_line = record.lines.size() + finding.failure.step;
  for (const Operation& line : operations) record.lines.push_back(format_operation(modules, line));
  if (record.failing_line == record.lines.size()) record.lines.emplace_back(last_step);
  record.rows = side_by_side(filed.source, finding.failure.expected, finding.failure.actual);
  if (finding.program.family() == Family::hooks) record.chains = chains_of(finding, report.rules);
  record.flaky = finding.flaky;
  record.follows = filed.follows.has_value();
  record.before = filed.before;
  record.first_difference = filed.first_difference;
  record.script = filed.script;
  for (const auto& [label, text] : describe_upstream(filed))
    record.upstream.push_back(std::string(label).append(": ").append(text));
  for (const Suspect& suspect : filed.suspects)
    record.suspects.push_back(describe_suspect(suspect));
  return record;
}

std::vector<FindingRecord> pictures_of(const Report& report) {
  std::vector<FindingRecord> pictures;
  for (const FiledFinding& filed : report.findings) {
    if (!filed.known && filed.architecture.empty()) pictures.push_back(picture_of(filed, report));
  }
  return pictures;
}

}  // namespace hookproof
