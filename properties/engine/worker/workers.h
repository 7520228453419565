// The workers of one command: one for each device that it uses.
#pragma once

#include <array>
#include <map>
#include <string>

#include "properties/engine/worker/worker.h"

namespace hookproof {

class Workers {
 public:
  /// Every family of programs goes to `device`, until assign() says otherwise.
  explicit Workers(Library& library, const std::string& device = "cpu",
                   Worker::Duration timeout = Worker::default_timeout,
                   std::size_t megabytes = Worker::default_megabytes)
      : library_(library), timeout_(timeout), max_megabytes_(megabytes) {
    devices_.fill(device);
  }

  Worker& on(const std::string& device) {
    const auto [place, is_new] = workers_.try_emplace(device, library_, device, timeout_, clock_);
    Worker& worker = place->second;
    if (is_new) {
      worker.limit_memory(max_megabytes_);
      worker.watch_for(triggers_);
      worker.set_output(output_);
      worker.stop_when([this] { return urgency_ ? urgency_() : Urgency::none; });
    }
    return worker;
  }
  Worker& of(Family family) { return on(devices_[static_cast<std::size_t>(family)]); }
  void assign(Family family, const std::string& device) {
    devices_[static_cast<std::size_t>(family)] = device;
  }

  /// These do what Worker's methods do, for the present workers and for those that start later.
  void watch_for(std::vector<Trigger> triggers) {
    triggers_ = std::move(triggers);
    for (auto& [device, worker] : workers_) worker.watch_for(triggers_);
  }
  void set_output(Worker::Output output) {
    output_ = output;
    for (auto& [device, worker] : workers_) worker.set_output(output);
  }
  void stop_when(std::function<Urgency()> urgency) { urgency_ = std::move(urgency); }

  [[nodiscard]] double cpu_seconds() const { return clock_->seconds(); }
  [[nodiscard]] std::size_t megabytes() const {
    std::size_t total = 0;
    for (const auto& [device, worker] : workers_) total += worker.megabytes();
    return total;
  }

 private:
  Library& library_;
  Worker::Duration timeout_;
  std::size_t max_megabytes_;
  std::array<std::string, families.size()> devices_;
  std::shared_ptr<CpuClock> clock_ = std::make_shared<CpuClock>();
  std::vector<Trigger> triggers_;
  Worker::Output output_ = Worker::Output::until_lost;
  std::function<Urgency()> urgency_;
  std::map<std::string, Worker> workers_;
};

}  // namespace hookproof
