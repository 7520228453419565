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
                   std::size_t megabytes = Worker::default_megabytes);

  Worker& on(const std::string& device);
  Worker& of(Family family) { return on(devices_[static_cast<std::size_t>(family)]); }
  void assign(Family family, const std::string& device);

  /// These do what Worker's methods do, for the present workers and for those that start later.
  void watch_for(std::vector<Trigger> triggers);
  void set_output(Worker::Output output);
  void stop_when(std::function<Urgency()> urgency);

  [[nodiscard]] double cpu_seconds() const { return clock_->seconds(); }
  [[nodiscard]] std::size_t megabytes() const;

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
