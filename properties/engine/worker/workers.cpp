#include "properties/engine/worker/workers.h"

#include <utility>

namespace hookproof {

Workers::Workers(Library& library, const std::string& device, Worker::Duration timeout,
                 std::size_t megabytes)
    : library_(library), timeout_(timeout), max_megabytes_(megabytes) {
  devices_.fill(device);
}

Worker& Workers::on(const std::string& device) {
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

void Workers::assign(Family family, const std::string& device) {
  devices_[static_cast<std::size_t>(family)] = device;
}

void Workers::watch_for(std::vector<Trigger> triggers) {
  triggers_ = std::move(triggers);
  for (auto& [device, worker] : workers_) worker.watch_for(triggers_);
}

void Workers::set_output(Worker::Output output) {
  output_ = output;
  for (auto& [device, worker] : workers_) worker.set_output(output);
}

void Workers::stop_when(std::function<Urgency()> urgency) { urgency_ = std::move(urgency); }

std::size_t Workers::megabytes() const {
  std::size_t total = 0;
  for (const auto& [device, worker] : workers_) total += worker.megabytes();
  return total;
}

}  // namespace hookproof
