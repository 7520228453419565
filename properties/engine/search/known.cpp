#include "properties/engine/search/known.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "model/text/upgrade.h"
#include "properties/engine/generate/profile.h"
#include "properties/engine/run/avoid.h"
#include "properties/engine/shrink/pattern.h"

namespace hookproof {
namespace {

using Entry = KnownList::Entry;

std::vector<Entry> by_cause(std::vector<Witness> witnesses) {
  std::vector<Entry> entries;
  for (Witness& witness : witnesses) {
    const auto found = std::ranges::find(entries, witness.cause,
                                         [](const Entry& e) { return e.witnesses[0].cause; });
    auto& others = (found == entries.end() ? entries.emplace_back() : *found).witnesses;
    const bool is_main = std::filesystem::path(witness.file).stem() == witness.cause;
    others.insert(is_main ? others.begin() : others.end(), std::move(witness));
  }
  return entries;
}

/// Returns the entry's triggers that such a program could meet.
std::vector<Trigger> triggers_for(const Entry& entry, const Program& program) {
  std::vector<Trigger> found;
  for (const Witness& witness : entry.witnesses) {
    const Program& own = witness.source.program;
    if (own.family() != program.family() || has_stock_network(own) != has_stock_network(program))
      continue;
    for (const WrittenTrigger& written : witness.triggers) found.push_back(written.trigger);
  }
  return found;
}

[[noreturn]] void reject(const Witness& witness, Position at, const std::string& reason) {
  throw BadWitness(witness.file + ":" + std::to_string(at.line) + ":" + std::to_string(at.column) +
                   ": " + reason);
}

/// A network's limits need its rules, so they could not be checked when the file was read.
void check_network_limits(const Witness& witness, const Rules& rules) {
  if (witness.source.program.family() != Family::network) return;
  if (const auto obstacle = first_obstacle(witness.source.program, rules)) {
    reject(witness, witness.source.operation_positions[obstacle->step], obstacle->over_limit);
  }
}

/// Rejects a witness that meets none of its triggers. A search would find it again as a new bug.
void check_triggers(const Entry& entry, const Witness& witness, const Rules& rules) {
  const Program& program = witness.source.program;
  const std::vector<Trigger> triggers = triggers_for(entry, program);
  if (triggers.empty() || meets(program, rules, triggers)) return;
  const Position at = witness.triggers.empty() ? witness.source.operation_positions.front()
                                               : witness.triggers.front().position;
  reject(witness, at,
         "the file's own program never meets a trigger of its known bug; correct the "
         "trigger, or take it out so that the bug is recognised by its program");
}

void note_surroundings(Witness& witness, const std::string& device, const Versions& installed) {
  witness.is_elsewhere = predates(installed, find_note(witness.source, "versions").value_or("")) ||
                         find_note(witness.source, "device").value_or(device) != device;
  witness.is_fixed = should_be_fixed(witness.source, installed);
}

/// On a release older than those recorded, or on another device, breaking the same law is
/// enough for a witness to count as present.
bool is_as_recorded(const Witness& witness, const Failure& failure) {
  if (witness.is_fixed) return false;
  // Translated lines have other steps and observations, so any failure of theirs will do.
  if (witness.source.is_translated) return true;
  // A signature begins with its law and its step. Any other `fails:` comment is someone's remark.
  std::vector<std::string> recorded = find_notes(witness.source, "fails");
  std::erase_if(recorded, [](auto& text) { return text.find(" at step ") != text.find(' '); });
  if (const auto sentence = find_sentence(witness.source);
      sentence && has_grown(failure, sentence->phrase))
    return false;
  const bool same_law = !witness.law || witness.law == failure.law;
  const bool same_signature =
      std::ranges::count(recorded, signature_of(witness.source.program, failure)) > 0;
  return same_signature || (same_law && (witness.is_elsewhere || recorded.empty()));
}

void replay(Witness& witness, Worker& worker, const Versions& installed) {
  const Program& program = witness.source.program;
  const auto is_wanted = [&](const Failure& failure) { return is_as_recorded(witness, failure); };
  if (worker.urgency() != Urgency::none) throw Stopped();
  note_surroundings(witness, worker.device(), installed);
  const Worker::Wait wait = witness.is_fixed ? Worker::Wait::full : wait_for(witness.source);
  const Verdict first = worker.run(program, {.wait = wait});
  auto failure = first.failure;
  // The first run shared a process with other witnesses, and the fault may be intermittent.
  if (failure ? !is_wanted(*failure) : !witness.is_fixed)
    failure = recur(worker, program, wait, is_wanted).failure;
  note_replay(witness, failure, worker.device(), installed);
  // A witness that passes only because a line is now refused does not show a fix.
  const bool was_never_refused = witness.law != Law::atomic && !witness.is_elsewhere;
  if (!failure && !first.refusals.empty() && !witness.is_fixed && was_never_refused) {
    const Program strict = insisting(program, first.refusals.front());
    if (const auto refused = worker.run(strict, {.wait = wait}).failure) {
      witness.status = WitnessStatus::changed;
      witness.finding = Finding{up_to_failure(strict, *refused, worker.rules()), *refused};
    }
  }
  if (witness.finding) witness.finding->cpu_seconds = worker.cpu_seconds();
}

WitnessStatus status_of(const Entry& entry) {
  bool is_touched = false;
  bool fails = false;
  bool passes = false;
  for (const Witness& witness : entry.witnesses) {
    if (witness.status == WitnessStatus::unsupported) continue;
    (witness.finding ? fails : passes) = true;
    // That another release or device lacks one of the symptoms says nothing of the cause.
    is_touched |= witness.status == WitnessStatus::changed ||
                  (!witness.finding && !witness.is_elsewhere && !witness.is_fixed);
  }
  if (fails) return is_touched ? WitnessStatus::changed : WitnessStatus::present;
  return passes ? WitnessStatus::absent : WitnessStatus::unsupported;
}

void replay(Entry& entry, Workers& workers, const Versions& installed) {
  for (Witness& witness : entry.witnesses) {
    Worker& worker = workers.of(witness.source.program.family());
    if (!supports(worker.rules(), witness.source.program)) continue;
    check_network_limits(witness, worker.rules());
    // A network's tags are measured, so a change in the library may have taken one away. The
    // witness then passes or fails in a new way, and it is that which the user needs to hear.
    const bool has_measured_tags = witness.source.program.family() == Family::network;
    if (!has_measured_tags) check_triggers(entry, witness, worker.rules());
    replay(witness, worker, installed);
    if (has_measured_tags && witness.status == WitnessStatus::present)
      check_triggers(entry, witness, worker.rules());
  }
  entry.status = status_of(entry);
}

/// If a failure takes several programs, returns the first, which does the damage.
Program pattern_of(const Program& program) {
  return program.earlier.empty() ? program : program.earlier.front();
}

bool has_hook(const Program& program) {
  return std::ranges::any_of(program.operations, [](const Operation& operation) {
    return !operation.nested.empty() || registers_hook(operation.keyword());
  });
}

}  // namespace

Worker::Wait wait_for(const Source& source) {
  const bool hung = find_note(source, "fails").value_or("").ends_with(hang_or_oom_suffix);
  return hung ? Worker::Wait::brief : Worker::Wait::full;
}

Witness read_witness(std::string file, Source source, Role role) {
  Witness witness{std::move(file), std::move(source), {}, {}, {}};
  witness.cause = find_note(witness.source, "cause").value_or(witness.file);
  if (const auto sentence = find_sentence(witness.source)) witness.law = sentence->law;
  witness.triggers = find_triggers(witness.source);
  if (role == Role::both) return witness;
  for (WrittenTrigger& written : witness.triggers) {
    auto& conditions = written.trigger.conditions;
    conditions.emplace(conditions.begin(), [role](const HookAction& action) {
      return action.spec.second == (role == Role::second);
    });
  }
  if (role == Role::second) {
    for_each_operation(witness.source.program,
                       [](Operation& operation, OperationId) { operation.set_second(true); });
  }
  return witness;
}

void note_replay(Witness& witness, const std::optional<Failure>& failure, const std::string& device,
                 const Versions& installed) {
  note_surroundings(witness, device, installed);
  witness.status = WitnessStatus::absent;
  if (!failure) return;
  witness.status =
      is_as_recorded(witness, *failure) ? WitnessStatus::present : WitnessStatus::changed;
  witness.finding = Finding{witness.source.program, *failure};
}

std::vector<Entry> KnownList::entries_of(std::vector<Witness> replayed) {
  std::vector<Entry> entries = by_cause(std::move(replayed));
  for (Entry& entry : entries) entry.status = status_of(entry);
  return entries;
}

const Witness& Entry::main() const {
  const auto found = std::ranges::find(witnesses, WitnessStatus::present, &Witness::status);
  return found == witnesses.end() ? witnesses.front() : *found;
}

bool Entry::is_met_by(const Program& program, const Rules& rules) const {
  const std::vector<Trigger> triggers = triggers_for(*this, program);
  if (!triggers.empty()) return meets(program, rules, triggers);
  return std::ranges::any_of(witnesses, [&](const Witness& witness) {
    return witness.finding && contains(program, witness.source.program);
  });
}

bool Entry::needs_hook() const {
  return std::ranges::all_of(witnesses, [](const Witness& witness) {
    return has_hook(pattern_of(witness.source.program));
  });
}

KnownList::KnownList(Workers& workers, std::vector<Witness> witnesses, const Versions& installed)
    : entries_(by_cause(std::move(witnesses))) {
  workers.set_output(Worker::Output::hidden);
  for (std::size_t index = 0; index < entries_.size(); ++index) {
    replay(entries_[index], workers, installed);
    if (entries_[index].status == WitnessStatus::present) activate(index);
    if (entries_[index].status == WitnessStatus::unsupported) assume(entries_[index], installed);
  }
  workers.set_output(Worker::Output::until_lost);
  workers.watch_for(triggers_);
}

void KnownList::activate(std::size_t index) {
  const Entry& entry = entries_[index];
  for (const Witness& witness : entry.witnesses) {
    if (!witness.finding) continue;
    const Program& program = witness.source.program;
    if (triggers_for(entry, program).empty()) {
      by_pattern_.push_back({pattern_of(program), witness.finding->failure});
    }
    for (const WrittenTrigger& written : witness.triggers) {
      triggers_.emplace_back(written.trigger).bug = index;
    }
  }
}

void KnownList::assume(const Entry& entry, const Versions& installed) {
  for (const Witness& witness : entry.witnesses) {
    if (find_note(witness.source, "applies") != "any network" ||
        should_be_fixed(witness.source, installed))
      continue;
    for (const WrittenTrigger& written : witness.triggers) assumed_.push_back(written.trigger);
  }
}

Program KnownList::avoid_known_bugs(Program program, const Rules& rules) const {
  if (!assumed_.empty() && program.family() == Family::network)
    program = avoid(std::move(program), rules, assumed_);
  for (const Finding& finding : by_pattern_) {
    program = avoid(std::move(program), {&finding.program, 1});
  }
  return triggers_.empty() ? program : avoid(std::move(program), rules, triggers_);
}

const Entry* KnownList::entry_with(const Program& program) const {
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.status == WitnessStatus::present &&
           std::ranges::any_of(entry.witnesses, [&](const Witness& witness) {
             return witness.finding && witness.source.program == program;
           });
  });
  return found == entries_.end() ? nullptr : &*found;
}

const Entry* KnownList::explain(Worker& worker, const Program& program, Failure& failure) const {
  if (const Entry* entry = entry_with(program)) return entry;
  const Program failing = up_to_failure(program, failure, worker.rules());
  const auto is_met = [&](const Entry& entry) {
    return entry.status == WitnessStatus::present && entry.is_met_by(failing, worker.rules());
  };
  const auto met = std::ranges::find_if(entries_, is_met);
  if (met == entries_.end()) return nullptr;
  const auto is_no_milder = [&](const Witness& witness) {
    return witness.finding && !is_worse(failure, witness.finding->failure);
  };
  if (triggers_for(*met, program).empty() && std::ranges::none_of(met->witnesses, is_no_milder))
    return nullptr;
  const Program without_known_bugs = avoid_known_bugs(program, worker.rules());
  for (std::size_t left = runs_to_believe_a_pass(without_known_bugs); left > 0; --left) {
    const Verdict verdict = worker.run(without_known_bugs);
    if (!verdict.failure || verdict.known) continue;
    if (without_known_bugs == program) failure = *verdict.failure;
    return nullptr;
  }
  return &*met;
}

}  // namespace hookproof
