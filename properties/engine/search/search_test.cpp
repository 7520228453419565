// The search and its worker, on subjects that misbehave as processes or in several ways at once.
#include "properties/engine/search/search.h"

#include <gmock/gmock.h>
#include <sys/mman.h>

#include <csignal>

#include "model/text/format.h"
#include "model/text/parse.h"
#include "properties/engine/search/finding.h"
#include "properties/subjects/seeded/faults.h"

namespace hookproof {
namespace {

using seeded::Fault;
using testing::ElementsAre;
using testing::HasSubstr;

using Mischief = std::function<void(const Layer&)>;

/// A seeded registry that first does some mischief on `reset` of a module with two hooks or more.
class Mischievous : public Library {
 public:
  explicit Mischievous(Mischief mischief, Fault fault = Fault::none)
      : mischief_(std::move(mischief)), inner_(seeded::load(fault)) {}

  [[nodiscard]] Traits traits() const override { return inner_->traits(); }
  std::unique_ptr<Subject> build(const std::vector<Layer>& layers) override {
    return std::make_unique<Wrapper>(inner_->build(layers),
                                     [this, layer = layers.front()] { mischief_(layer); });
  }

 private:
  struct Wrapper : Subject {
    Wrapper(std::unique_ptr<Subject> subject, std::function<void()> action)
        : inner(std::move(subject)), act(std::move(action)) {}
    bool add(ModuleId m, const std::string& name, const Probe& p) override {
      return inner->add(m, name, p);
    }
    void remove(ModuleId m, const std::string& name, bool r) override { inner->remove(m, name, r); }
    void reset(ModuleId m, bool recurse) override {
      if (list(m).size() >= 2) act();
      inner->reset(m, recurse);
    }
    void context(ModuleId m, const std::optional<std::string>& name) override {
      inner->context(m, name);
    }
    CallResult call(ModuleId m, Value input) override { return inner->call(m, input); }
    std::vector<HookId> list(ModuleId m) override { return inner->list(m); }
    std::optional<HookId> find(ModuleId m, const std::string& name) override {
      return inner->find(m, name);
    }

    std::unique_ptr<Subject> inner;
    std::function<void()> act;
  };

  Mischief mischief_;
  std::unique_ptr<Library> inner_;
};

const std::string trigger = "hookproof 1\nmodule root linear\nadd root a\nadd root b\nreset root\n";

std::vector<Finding> findings(Library& library, std::size_t programs,
                              std::size_t enough = max_findings) {
  Worker worker(library, "cpu", std::chrono::milliseconds(1000));
  return search(worker, {1},
                [&](const SearchResult& so_far) {
                  return so_far.programs < programs && so_far.findings.size() < enough;
                })
      .findings;
}

/// How the subject ended, once the search has found and shrunk the mischief.
std::string ending_of(const Mischief& mischief) {
  Mischievous library(mischief);
  const Finding finding = findings(library, 500, 1).at(0);
  EXPECT_EQ(format(finding.program), trigger);
  EXPECT_EQ(finding.law(), Law::safe);
  EXPECT_EQ(finding.failure.step, 2U);
  return finding.failure.actual.message;
}

TEST(Search, ShrinksAnException) {
  EXPECT_EQ(ending_of([](const Layer&) { throw std::logic_error("oops"); }), "oops");
}

TEST(Search, ShrinksACrash) {
  EXPECT_THAT(ending_of([](const Layer&) { std::raise(SIGILL); }), HasSubstr("crashed"));
}

TEST(Search, ShrinksACleanExit) {
  EXPECT_EQ(ending_of([](const Layer&) { _exit(0); }), "exited with status 0");
}

TEST(Search, ShrinksAHang) {
  EXPECT_EQ(ending_of([](const Layer&) { pause(); }), "hung");
}

TEST(Search, ShrinksAHangThatKeepsACoreBusy) {
  const auto spin = [](const Layer&) {
    for (volatile bool forever = true; forever;) {
    }
  };
  EXPECT_EQ(ending_of(spin), "hung");
}

TEST(Search, TimeWithoutACoreCountsLittleTowardsAHang) {
  Mischievous library([](const Layer&) {
    const pid_t worker = getpid();
    if (::fork() == 0) {
      usleep(1'500'000);
      kill(worker, SIGCONT);
      _exit(0);
    }
    std::raise(SIGSTOP);
  });
  Worker worker(library, "cpu", std::chrono::milliseconds(1000));
  EXPECT_FALSE(worker.run(parse(trigger).program).failure);
}

TEST(Search, ManySlowOperationsAreNoHang) {
  Mischievous library([](const Layer&) { usleep(60'000); });
  Worker worker(library, "cpu", std::chrono::milliseconds(1000));
  Program program = parse(trigger).program;
  program.operations.insert(program.operations.end(), 40, program.operations.back());
  EXPECT_FALSE(worker.run(program).failure);
}

TEST(Search, ShrinksCallbacksThatNeverStop) {
  const auto spin = [](const Layer& layer) {
    while (true) static_cast<void>(layer.forward(0));
  };
  EXPECT_EQ(ending_of(spin), "the callbacks did not stop");
}

TEST(Search, CallsAFailureFlakyIfItDoesNotRepeat) {
  auto* failed = static_cast<bool*>(
      mmap(nullptr, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  Mischievous library([&](const Layer&) {
    if (!std::exchange(*failed, true)) throw std::logic_error("only once");
  });
  const auto found = findings(library, 300);
  munmap(failed, 1);
  ASSERT_EQ(found.size(), 1U);
  EXPECT_TRUE(found[0].flaky);
}

TEST(Search, AFaultInProcessWideStateShrinksToAProgramThatFailsAlone) {
  Mischievous library([resets = 0](const Layer&) mutable {
    if (++resets > 1) throw std::logic_error("not the first time");
  });
  Worker worker(library);
  const Program program = parse(trigger + "call root\nreset root\nlist root\nreset root\n").program;
  const Finding found{program, worker.run(program).failure.value_or(Failure{})};
  EXPECT_EQ(format(confirm(worker, found, shrink_finding(worker, found)).program),
            trigger + "reset root\n");
}

TEST(Search, AFaultThatTakesSeveralProgramsIsSavedWithThoseBeforeIt) {
  struct Spoilt : Mischievous {
    Spoilt() : Mischievous([this](const Layer&) { is_spoilt = true; }) {}
    std::unique_ptr<Subject> build(const std::vector<Layer>& layers) override {
      if (is_spoilt) std::abort();
      return Mischievous::build(layers);
    }
    bool is_spoilt = false;
  } library;
  const auto found = findings(library, 300);
  ASSERT_EQ(found.size(), 1U);
  ASSERT_EQ(found[0].program.earlier.size(), 1U);
  EXPECT_EQ(format(found[0].program.earlier[0]), trigger);
  EXPECT_EQ(parse(format(found[0].program)).program, found[0].program);
  EXPECT_TRUE(Worker(library).run(found[0].program).failure);
}

TEST(Search, ReportsACommonFaultOnce) {
  const auto library = seeded::load(Fault::splice_drops_around);
  const auto found = findings(*library, 2000);
  ASSERT_EQ(found.size(), 1U);
  EXPECT_EQ(
      format(found[0].program),
      "hookproof 1\nmodule root linear\nadd root a\nadd root b around\nremove root a\ncall root\n");
}

TEST(Search, FindsTwoFaultsOfOneLawSideBySide) {
  Mischievous library([](const Layer&) { throw std::logic_error("oops"); },
                      Fault::remove_absent_aborts);
  std::vector<std::size_t> lengths;
  for (const Finding& finding : findings(library, 300)) {
    EXPECT_EQ(finding.law(), Law::safe);
    lengths.push_back(finding.program.operations.size());
  }
  std::sort(lengths.begin(), lengths.end());
  EXPECT_THAT(lengths, ElementsAre(2, 3));
}

TEST(Search, GroupsWhatContainsAFindingOrFailsLikeIt) {
  const auto library = seeded::load(Fault::splice_drops_around);
  Worker worker(*library);
  const auto finding = [&](const std::string& operations, Law law) {
    const Program program = parse("hookproof 1\nmodule m linear\n" + operations).program;
    Finding made{program, worker.run(program).failure.value_or(Failure{})};
    made.failure.law = law;
    return made;
  };
  const std::string splice = "add m a\nadd m b around\nremove m a\n";
  const auto groups = group_findings(
      {finding(splice + "remove m b\nlist m", Law::gone), finding("add m a\nreset m", Law::safe),
       finding(splice + "call m", Law::once), finding("list m\nlist m\nlist m", Law::safe),
       finding("call m\ncall m", Law::reach)},
      worker.rules());
  std::vector<std::string> specs;
  for (const auto& group : groups) {
    specs.emplace_back();
    for (const Finding& member : group) specs.back().append(law_name(member.law())).append(" ");
  }
  EXPECT_THAT(specs, ElementsAre("once gone ", "reach ", "safe safe "));
}

TEST(Worker, ALibraryThatCannotStartIsABrokenEnvironmentAndNoFinding) {
  struct Broken : Mischievous {
    Broken() : Mischievous(nullptr) {}
    void start(const std::string& /*device*/) override { throw EnvironmentError("no such device"); }
  } library;
  EXPECT_THAT([&] { Worker(library).start(); },
              testing::ThrowsMessage<EnvironmentError>(HasSubstr("no such device")));
}

TEST(Worker, AnErrorOfTheEngineComesWithTheProgramThatWasRunning) {
  const std::string text = "hookproof 1\nmodule root linear\nadd root a\nremove root a\n";
  const auto library = seeded::load(Fault::none);
  Worker worker(*library);
  worker.watch_for(
      {{ActionKind::remove, {[](const HookAction&) -> bool { throw std::bad_alloc(); }}}});
  EXPECT_THAT([&] { worker.run(parse(text).program); },
              testing::ThrowsMessage<EnvironmentError>(
                  testing::AllOf(HasSubstr("internal error: std::bad_alloc"), HasSubstr(text))));
}

}  // namespace
}  // namespace hookproof
