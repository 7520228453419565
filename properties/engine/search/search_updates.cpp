// What a Search knows: its patterns, its findings and its table. Only apply() changes these.
#include <algorithm>
#include <utility>

#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/search/search.h"
#include "properties/engine/shrink/pattern.h"
#include "properties/engine/worker/wire.h"

namespace hookproof {
namespace {

/// A campaign meets failures for hours.
constexpr std::size_t most_failures_remembered = 1000;

void transfer(wire::Writer& writer, const Program& program) {
  writer.sequence(program.operations.empty() ? "" : format(program));
}

void transfer(wire::Reader& reader, Program& program) {
  std::string text;
  reader.sequence(text);
  if (!text.empty()) program = parse(text).program;
}

template <class Stream, class MaybeConstUpdate>
void transfer_update(Stream& stream, MaybeConstUpdate& update) {
  auto& finding = update.finding;
  stream.value(update.kind, update.index, finding.flaky, finding.cut_short, finding.cpu_seconds,
               finding.cpu_seconds_to_meet);
  transfer(stream, finding.program);
  wire::transfer_failure(stream, finding.failure);
  transfer(stream, update.program);
  stream.sequence(update.text);
}

std::string encode(const Update& update) {
  wire::Writer writer;
  transfer_update(writer, update);
  return std::move(writer.bytes);
}

Update decode_update(std::string_view message) {
  wire::Reader reader(message);
  Update update;
  transfer_update(reader, update);
  return update;
}

}  // namespace

void Search::recognise(const Finding& finding) {
  recognised_.push_back(finding);
  const bool is_alone = finding.program.earlier.empty();
  apply({is_alone ? Update::Kind::pattern : Update::Kind::unrepeatable, finding, finding.program});
}

void Search::learn(const Update& update) {
  apply(update);
  if (!jobs_.is_alone()) jobs_.publish(encode(update));
}

void Search::catch_up() {
  if (plan_.comparison && !jobs_.is_alone()) {
    for (const Update& update : plan_.comparison->take_unsent()) jobs_.publish(encode(update));
  }
  for (const std::string& message : jobs_.news()) apply(decode_update(message));
  jobs_.post(counts_);
  static_cast<SearchStats&>(result_) = counts_;
  if (!jobs_.is_alone()) result_.merge(jobs_.stats_of_others().search_stats);
}

void Search::apply(const Update& update) {
  const Finding& finding = update.finding;
  auto& findings = result_.findings;
  switch (update.kind) {
    case Update::Kind::met:
      if (plan_.on_met && jobs_.own() == 0) plan_.on_met(finding);
      if (met_.size() == most_failures_remembered) met_.pop_front();
      met_.push_back(finding);
      break;
    case Update::Kind::pattern:
      causes_.emplace_back(finding, update.program);
      if (finding.is_hang_or_oom()) hangs_or_ooms_.push_back(finding.program);
      break;
    case Update::Kind::unrepeatable: needing_others_.push_back(finding); break;
    case Update::Kind::finding:
      if (!result_.is_full) add_finding(finding);
      break;
    case Update::Kind::hang:
      if (!result_.is_full && !has_hang_or_oom()) findings.push_back(finding);
      break;
    case Update::Kind::shrunk_hang:
      std::ranges::replace(findings, update.program, finding, &Finding::program);
      break;
    case Update::Kind::cell_failed:
      result_.table[update.index].causes.push_back(
          {update.program, finding.failure.severity() == Severity::raises});
      break;
    case Update::Kind::cell_refused:
      if (Cell& cell = result_.table[update.index]; cell.refusal.empty())
        cell.refusal = update.text;
      break;
    case Update::Kind::cell_has_gap: result_.table[update.index].has_gap = true; break;
    case Update::Kind::row_done: finish_row(update.index); break;
    case Update::Kind::refused: result_.refusals.insert(update.text); break;
    case Update::Kind::excused:
      excused_.insert(update.text);
      apply_excuses();
      break;
    case Update::Kind::assumed: result_.assumed_causes.insert(update.text); break;
    case Update::Kind::fixed:
    case Update::Kind::failing_in_both: plan_.comparison->apply(update); break;
    case Update::Kind::broken: result_.broken = update.text;
  }
  const auto counts = [&](const Finding& each) {
    const auto* cause = plan_.upstream ? plan_.upstream->cause_of(each, worker_.rules()) : nullptr;
    return !cause || !cause->is_accepted;
  };
  result_.is_full =
      findings.size() >= plan_.most_findings &&
      std::cmp_greater_equal(std::ranges::count_if(findings, counts), plan_.most_findings);
}

void Search::finish_row(std::size_t row) {
  const auto planned = networks_->up_to_minimum();  // NOLINT: only a search of networks has rows.
  if (row < planned.size() && planned[row].is_minimum) --result_.minimum_left;
  if (row >= table().size()) return;
  --result_.table_programs_left;
  if (table()[row].is_required) --result_.table[cell_of(table()[row])].programs_left;
}

void Search::apply_excuses() {
  std::vector<Trigger> triggers = plan_.known->triggers();
  for (const auto& [name, excuses] : assumed_)
    std::ranges::copy(excuses, std::back_inserter(triggers));
  for (const std::string& name : excused_)
    std::ranges::move(plan_.upstream->named(name)->excuses(), std::back_inserter(triggers));
  worker_.watch_for(std::move(triggers));
}

void Search::add_finding(const Finding& finding) {
  auto& findings = result_.findings;
  const auto same_law = [&](const Finding& other) { return other.law() == finding.law(); };
  if (finding.flaky && std::ranges::any_of(findings, same_law)) return;
  // Two jobs may have shrunk one fault at the same time, and to different runs of programs.
  const auto is_same_run = [&](const Finding& other) {
    return !other.program.earlier.empty() && other.fails_like(finding, Strictness::symptom);
  };
  if (!jobs_.is_alone() && !finding.program.earlier.empty() &&
      std::ranges::any_of(findings, is_same_run))
    return;
  std::erase_if(findings, [&](const Finding& other) {
    return other.fails_like(finding, Strictness::cause) && !other.is_hang_or_oom() &&
           !is_worse(other.failure, finding.failure) && other.program.earlier.empty() &&
           finding.program.earlier.empty() && contains(other.program, finding.program);
  });
  findings.push_back(finding);
  if (plan_.on_finding) plan_.on_finding(finding);
}

bool Search::has_hang_or_oom() const {
  return !plan_.shrinks_hangs_at_once &&
         std::ranges::any_of(result_.findings, &Finding::is_hang_or_oom);
}

std::size_t Search::cell_of(const NetworkPlan::Row& row) {
  const NetworkInfo& network = *row.network;
  return network.index_of(*row.first.toggle) * network.toggles.size() +
         network.index_of(*row.second.toggle);
}

}  // namespace hookproof
