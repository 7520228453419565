#include "properties/subjects/seeded/canary.h"

#include <unistd.h>

#include <csignal>
#include <list>

#include "properties/subjects/seeded/faults.h"

namespace hookproof::seeded {
namespace {

class CanarySubject : public Subject {
 public:
  CanarySubject(std::unique_ptr<Subject> sound, Canary canary)
      : sound_(std::move(sound)), glutton_(canary == Canary::glutton) {}

  bool add(ModuleId module, const std::string& name, const Probe& probe) override {
    return sound_->add(module, name, probe);
  }
  void remove(ModuleId module, const std::string& name, bool recurse) override {
    sound_->remove(module, name, recurse);
  }
  CallResult call(ModuleId module, Value input) override { return sound_->call(module, input); }

  void reset(ModuleId module, bool recurse) override {
    if (sound_->list(module).size() >= 2) {
      while (glutton_) hoard_.emplace_back(1U << 20U, 'x');  // NOLINT(bugprone-infinite-loop)
      std::raise(SIGSEGV);
    }
    sound_->reset(module, recurse);
  }
  void context(ModuleId module, const std::optional<std::string>& name) override {
    if (!glutton_ && sound_->list(module).size() >= 3) pause();
    sound_->context(module, name);
  }
  std::vector<HookId> list(ModuleId module) override {
    auto hooks = sound_->list(module);
    if (!glutton_ && hooks.size() >= 4) std::swap(hooks[0], hooks[1]);
    return hooks;
  }
  std::optional<HookId> find(ModuleId module, const std::string& name) override {
    return sound_->find(module, name);
  }

 private:
  std::unique_ptr<Subject> sound_;
  bool glutton_;
  std::list<std::string> hoard_;
};

class CanaryLibrary : public Library {
 public:
  explicit CanaryLibrary(Canary canary) : canary_(canary) {}

  [[nodiscard]] Traits traits() const override { return sound_->traits(); }
  std::unique_ptr<Subject> build(const std::vector<Layer>& layers) override {
    return std::make_unique<CanarySubject>(sound_->build(layers), canary_);
  }

 private:
  Canary canary_;
  std::unique_ptr<Library> sound_ = load(Fault::none);
};

}  // namespace

std::unique_ptr<Library> load(Canary canary) { return std::make_unique<CanaryLibrary>(canary); }

}  // namespace hookproof::seeded
