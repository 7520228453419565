#include "properties/engine/shrink/shrink.h"

#include "model/text/format.h"
#include "properties/engine/shrink/rewrite.h"

namespace hookproof {

Candidates::Candidates(Program program, const NetworkInfo* network)
    : state_{std::move(program), network} {
  is_new(state_.best);
}

const Program* Candidates::next() {
  for (;;) {
    state_.is_cosmetic = false;
    const Program* candidate = pass_.next();
    if (candidate && is_well_formed(*candidate) && is_new(*candidate)) return candidate;
    if (!candidate && !begin_next_pass()) return nullptr;
  }
}

void Candidates::accept() {
  state_.best = pass_.accept();
  has_gained_ |= !state_.is_cosmetic;
}

/// No program is offered twice, which saves time and rules out cycles.
bool Candidates::is_new(const Program& program) {
  return offered_.insert(std::hash<std::string>{}(format(program))).second;
}

/// After a group that has gained something, the cheapest group runs again.
bool Candidates::begin_next_pass() {
  const auto& groups = pass_groups();
  if (group_ < groups.size() && index_ == groups[group_].size()) {
    group_ = std::exchange(has_gained_, false) ? 0 : group_ + 1;
    index_ = 0;
  }
  if (group_ == groups.size()) return false;
  pass_ = groups[group_][index_++](state_);
  return true;
}

Program shrink(Program program, const std::function<bool(const Program&)>& fails,
               const NetworkInfo* network) {
  Candidates candidates(std::move(program), network);
  while (const Program* candidate = candidates.next()) {
    if (fails(*candidate)) candidates.accept();
  }
  return candidates.best();
}

}  // namespace hookproof
