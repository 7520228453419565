#include "properties/engine/generate/exhaustive.h"

#include <algorithm>
#include <utility>

#include "model/program/names.h"
#include "model/text/format.h"

namespace hookproof {

Enumeration::Enumeration(const Rules& rules, std::size_t modules, std::size_t depth)
    : depth_(depth), removes_from_root_(modules > 1 && rules.has(Feature::recurse)) {
  modules_.push_back({plain_root_name(0), std::nullopt,
                      modules > 1 ? ModuleKind::sequential : ModuleKind::linear});
  for (std::size_t i = 1; i < modules; ++i) modules_.push_back({plain_child_name(i - 1), 0});

  Program all{modules_, {}};
  for (ModuleId module = 0; module < modules; ++module) {
    for (const HookSpec& spec : {HookSpec{.pre = true}, HookSpec{.post = true, .state = true},
                                 HookSpec{.around = Around::once},
                                 HookSpec{.pre = true, .around = Around::skip, .post = true}}) {
      all.operations.emplace_back(module, Add{"NAME", spec});
    }
    all.operations.emplace_back(module, Call{});
    all.operations.emplace_back(module, Reset{modules > 1});
  }
  restrict_to(rules, all);
  for (const Operation& operation : all.operations) {
    auto& kept = operation.as<Add>() ? adds_ : others_;
    if (std::ranges::count(kept, operation) == 0) kept.push_back(operation);
  }
}

bool Enumeration::advance() {
  const std::size_t fixed = adds_.size() + others_.size();
  for (std::size_t step = choices_.size(); step-- > 0; choices_[step] = 0) {
    std::size_t hooks = 0;
    for (std::size_t i = 0; i < step; ++i) {
      if (choices_[i] < adds_.size()) ++hooks;
      if (choices_[i] >= fixed) --hooks;
    }
    if (++choices_[step] < fixed + hooks) return true;
  }
  if (choices_.size() == depth_) return false;
  choices_.push_back(0);
  return true;
}

Program Enumeration::program() const {
  Program program{modules_, {}};
  program.operations.reserve(choices_.size());
  std::vector<std::pair<std::string, ModuleId>> hooks;
  for (const std::size_t choice : choices_) {
    if (choice < adds_.size()) {
      Operation& add = program.operations.emplace_back(adds_[choice]);
      std::string& name = *add.hook_name();
      std::size_t index = 0;
      do {
        name = plain_hook_name(index++);
      } while (std::ranges::any_of(hooks, [&](const auto& hook) { return hook.first == name; }));
      hooks.emplace_back(name, add.module);
    } else if (const std::size_t other = choice - adds_.size(); other < others_.size()) {
      program.operations.push_back(others_[other]);
    } else {
      const auto hook = hooks.begin() + static_cast<std::ptrdiff_t>(other - others_.size());
      program.operations.emplace_back(removes_from_root_ ? 0 : hook->second,
                                      Remove{hook->first, removes_from_root_});
      hooks.erase(hook);
    }
  }
  return program;
}

// With a adds and b other steps, the exponential generating function is exp((a + b)t + at^2/2),
// which gives f(n + 1) = (a + b) f(n) + a n f(n - 1).
std::size_t Enumeration::count() const {
  std::size_t total = 0;
  std::size_t before = 0;
  std::size_t now = 1;
  for (std::size_t n = 0; n < depth_; ++n) {
    before = std::exchange(now, (adds_.size() + others_.size()) * now + adds_.size() * n * before);
    total += now;
  }
  return total;
}

std::string Enumeration::alphabet() const {
  const std::vector<Module> any{{"M", std::nullopt}};
  std::string text;
  for (const auto* steps : {&adds_, &others_}) {
    for (const Operation& step : *steps) {
      if (step.module == 0) text += format_operation(any, step) + "; ";
    }
  }
  text += removes_from_root_ ? "remove root NAME recurse" : "remove M NAME";
  text += ". M is ";
  for (ModuleId id = 0; id < modules_.size(); ++id) {
    text += (id == 0 ? "" : " or ") + format_path(modules_, id);
  }
  return text + ". An add takes the first free name, and a removal any name in use";
}

Sequence Enumeration::sequence(std::size_t shard, std::size_t shards) const {
  return [shard, shards, cursor = *this,
          passed = std::size_t{0}](std::size_t index) mutable -> std::optional<GeneratedProgram> {
    for (; passed <= shard + index * shards; ++passed) {
      if (cursor.depth_ == 0 || !cursor.advance()) {
        cursor.depth_ = 0;
        return std::nullopt;
      }
    }
    return GeneratedProgram{cursor.program()};
  };
}

}  // namespace hookproof
