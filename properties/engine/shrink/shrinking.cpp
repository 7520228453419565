#include "properties/engine/shrink/shrinking.h"

#include <rapidcheck.h>

#include "model/text/format.h"
#include "properties/engine/shrink/shrink.h"

namespace hookproof {
namespace {

/// A Seq must be copyable, and Candidates is not. So copies share the candidates made so far.
class CandidateSequence {
 public:
  explicit CandidateSequence(const Program& program)
      : source_(std::make_shared<Candidates>(program)) {}

  rc::Maybe<Program> operator()() {
    if (index_ == made_->size()) {
      const Program* next = source_->next();
      if (!next) return rc::Nothing;
      made_->push_back(*next);
    }
    return (*made_)[index_++];
  }

 private:
  std::shared_ptr<Candidates> source_;
  std::shared_ptr<std::vector<Program>> made_ = std::make_shared<std::vector<Program>>();
  std::size_t index_ = 0;
};

/// Candidates that start afresh from each accepted program could go round in circles among
/// programs of one size. Each step must therefore lead to a smaller size, or to an earlier text.
rc::Seq<Program> shrinks_of(const Program& program) {
  const auto rank = [](const Program& each) {
    std::string text = format(each);
    return std::tuple(each.operations.size(), each.modules.size(), text.size(), std::move(text));
  };
  return rc::seq::filter(
      rc::makeSeq<CandidateSequence>(program),
      [rank, own = rank(program)](const Program& other) { return rank(other) < own; });
}

}  // namespace

rc::Gen<Program> shrinking(rc::Gen<Program> programs) {
  return [programs = std::move(programs)](const rc::Random& random, int size) {
    return rc::shrinkable::shrinkRecur(programs(random, size).value(), shrinks_of);
  };
}

}  // namespace hookproof
