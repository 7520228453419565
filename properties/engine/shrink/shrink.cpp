#include "properties/engine/shrink/shrink.h"

#include <unordered_set>

#include "model/text/format.h"
#include "properties/engine/shrink/pass.h"
#include "properties/engine/shrink/rewrite.h"

namespace hookproof {

class Candidates::State : public ShrinkState {
 public:
  State(Program program, const NetworkInfo* of) : ShrinkState{std::move(program), of} {
    is_new(best);
  }

  const Program* next() {
    do {
      for (is_cosmetic = false; const Program* candidate = pass_.next(); is_cosmetic = false) {
        if (is_well_formed(*candidate) && is_new(*candidate)) return candidate;
      }
    } while (begin_next_pass());
    return nullptr;
  }

  void accept() {
    best = pass_.accept();
    has_gained_ |= !is_cosmetic;
  }

 private:
  /// No program is offered twice, which saves time and rules out cycles.
  bool is_new(const Program& program) {
    return offered_.insert(std::hash<std::string>{}(format(program))).second;
  }

  /// After a group that has gained something, the cheapest group runs again.
  bool begin_next_pass() {
    const auto& groups = pass_groups();
    if (group_ < groups.size() && index_ == groups[group_].size()) {
      group_ = std::exchange(has_gained_, false) ? 0 : group_ + 1;
      index_ = 0;
    }
    if (group_ == groups.size()) return false;
    pass_ = groups[group_][index_++](*this);
    return true;
  }

  Pass pass_;
  std::size_t group_ = 0;
  /// The index of the next pass in that group.
  std::size_t index_ = 0;
  bool has_gained_ = false;
  std::unordered_set<std::size_t> offered_;
};

Candidates::Candidates(Program program, const NetworkInfo* network)
    : state_(std::make_unique<State>(std::move(program), network)) {}
Candidates::~Candidates() = default;
const Program* Candidates::next() { return state_->next(); }
void Candidates::accept() { state_->accept(); }
const Program& Candidates::best() const { return state_->best; }

Program shrink(Program program, const std::function<bool(const Program&)>& fails,
               const NetworkInfo* network) {
  Candidates candidates(std::move(program), network);
  while (const Program* candidate = candidates.next()) {
    if (fails(*candidate)) candidates.accept();
  }
  return candidates.best();
}

}  // namespace hookproof
