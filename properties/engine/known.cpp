#include "properties/engine/known.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "model/line.h"
#include "properties/engine/pattern.h"
#include "properties/engine/profile.h"

namespace hookproof {
namespace {

std::optional<Law> law_in(const Comment& comment) {
  const auto sentence = read_sentence(comment.text);
  if (!sentence) return std::nullopt;
  if (const auto index = index_of(sentence->law, law_names)) return static_cast<Law>(*index);
  throw ParseError({comment.line, 1}, "unknown law " + quoted(sentence->law) +
                                          "; expected one of " + joined(law_names));
}

}  // namespace

std::optional<Sentence> read_sentence(std::string_view comment) {
  const auto take = [&](std::string_view words) {
    const bool has = comment.starts_with(words);
    if (has) comment.remove_prefix(words.size());
    return has;
  };
  comment.remove_prefix(std::min(comment.find_first_not_of(" \t"), comment.size()));
  if (!take("Law `")) return std::nullopt;
  const std::string_view law = comment.substr(0, comment.find('`'));
  comment.remove_prefix(law.size());
  take("` is broken: ");
  return Sentence{law, comment};
}

KnownBug read_known_bug(std::string file, Source source, Role role) {
  KnownBug bug{std::move(file), std::move(source), {}, {}};
  constexpr std::string_view key = "when:";
  for (const Comment& comment : bug.source.comments) {
    std::string_view text = comment.text;
    text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
    if (!bug.law) bug.law = law_in(comment);
    if (!is_keyword(text.substr(0, key.size()), key)) continue;
    try {
      bug.triggers.push_back(parse_trigger(text.substr(key.size())));
    } catch (const std::invalid_argument& error) {
      throw ParseError({comment.line, 1}, error.what());
    }
    if (role == Role::both) continue;
    bug.triggers.back().conditions.emplace_back(
        [role](const Moment& moment) { return moment.shape.second == (role == Role::second); });
  }
  if (role == Role::second) {
    for_each_operation(bug.source.program, [](Operation& op, OperationId) { op.set_second(true); });
  }
  return bug;
}

KnownList::KnownList(Worker& worker, std::vector<KnownBug> bugs) {
  const auto output = worker.set_output(Worker::Output::hidden);
  for (KnownBug& bug : bugs) {
    Entry& entry = entries_.emplace_back(Entry{std::move(bug), Status::unsupported, {}});
    const Program& program = entry.bug.source.program;
    if (!supports(worker.rules(), program)) continue;
    const auto failure = worker.run(program).failure;
    entry.status = Status::absent;
    if (!failure) continue;
    entry.finding = Finding{program, *failure};
    entry.finding->cpu_seconds = worker.cpu_seconds();
    const bool same_law = !entry.bug.law || entry.bug.law == entry.finding->law();
    entry.status = same_law ? Status::present : Status::changed;
    if (!same_law) continue;
    if (entry.bug.triggers.empty()) by_pattern_.push_back(*entry.finding);
    for (Trigger trigger : entry.bug.triggers) {
      trigger.bug = entries_.size() - 1;
      triggers_.push_back(std::move(trigger));
    }
  }
  worker.set_output(output);
  worker.watch_for(triggers_);
}

Program KnownList::steer(Program program, const Rules& rules) const {
  for (const Finding& finding : by_pattern_) {
    program = steer_around(std::move(program), {&finding.program, 1});
  }
  return triggers_.empty() ? program : steer_around(std::move(program), rules, triggers_);
}

const KnownList::Entry* KnownList::explain(Worker& worker, const Program& program,
                                           const Verdict& verdict) const {
  if (!verdict.failure) return nullptr;
  const Program failing = up_to_failure(program, *verdict.failure);
  const auto by_program = std::find_if(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return entry.status == Status::present && entry.bug.triggers.empty() &&
           contains(failing, entry.bug.source.program);
  });
  if (!verdict.known && by_program == entries_.end()) return nullptr;
  const Verdict steered = worker.run(steer(program, worker.rules()));
  if (steered.failure && !steered.known) return nullptr;
  return verdict.known ? &entries_[*verdict.known] : &*by_program;
}

}  // namespace hookproof
