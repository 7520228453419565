#include "properties/engine/shrink/shrinking.h"

#include <rapidcheck.h>

#include "model/text/format.h"
#include "properties/engine/shrink/shrink.h"

namespace hookproof {
namespace {

/// A Seq must be copyable, and Candidates is not. So copies share the candidates made so far.
class CandidateSequence {
 public:
  explicit CandidateSequence(const Program& program) : made_(std::make_shared<Made>(program)) {}

  rc::Maybe<Program> operator()() {
    if (index_ == made_->programs.size()) {
      const Program* next = made_->source.next();
      if (!next) return rc::Nothing;
      made_->programs.push_back(*next);
    }
    return made_->programs[index_++];
  }

 private:
  struct Made {
    explicit Made(const Program& program) : source(program) {}
    Candidates source;
    std::vector<Program> programs;
  };
  std::shared_ptr<Made> made_;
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
