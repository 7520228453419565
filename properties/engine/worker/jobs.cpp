#include "properties/engine/worker/jobs.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <thread>

namespace hookproof {
namespace {

constexpr std::chrono::microseconds nap{500};

/// What comes before each message in the journal.
struct Heading {
  std::size_t author = 0;
  std::size_t bytes = 0;
};

}  // namespace

Jobs::Jobs(Worker& worker, std::size_t count)
    : worker_(worker), count_(count), pool_([&worker] { return worker.fork_job(); }, count) {
  if (is_alone()) return;
  journal_ = memfd_create("hookproof-jobs", MFD_CLOEXEC);
  if (journal_ < 0 || fcntl(journal_, F_SETFL, O_APPEND) != 0) fail_system("connect the jobs");
}

Jobs::~Jobs() {
  if (journal_ >= 0) close(journal_);
}

void Jobs::run(const std::function<void()>& work) {
  const auto own_part = [&] {
    cpu_seconds_before_ = worker_.cpu_seconds();
    work();
    stand_at(std::numeric_limits<std::size_t>::max());
  };
  for (std::size_t job = 1; job < count_; ++job) {
    pool_.start([&] {
      worker_.stop_when([this, usual = worker_.urgency_source()] {
        if (is_called_off()) return Urgency::now;
        return usual ? usual() : Urgency::none;
      });
      own_part();
    });
  }
  own_part();
}

void Jobs::look_after_others() {
  if (own() == 0 && worker_.urgency() == Urgency::now) call_off();
  for (const int status : pool_.take_losses()) {
    if (!is_called_off()) loss_ = "a job " + describe_ending(status);
    call_off();
  }
}

void Jobs::join(const std::function<void()>& meanwhile) {
  for (look_after_others(); pool_.is_running(); look_after_others()) {
    meanwhile();
    std::this_thread::sleep_for(nap);
  }
  worker_.add_cpu_seconds(stats_of_others().cpu_seconds);
}

std::pair<std::size_t, std::size_t> Jobs::claim(std::size_t count) {
  if (is_alone()) count = past_programs;
  look_after_others();
  const std::size_t first = common_->unclaimed.fetch_add(count);
  stand_at(first);
  return {first, first + count};
}

void Jobs::await_turn() {
  const auto positions = std::span(common_->positions).first(count_);
  // A job that has claimed nothing yet stands at 0, so equal numbers do not hold each other up.
  while (std::ranges::any_of(positions, [&](auto& other) { return other < positions[own()]; })) {
    look_after_others();
    if (is_called_off()) throw Stopped();
    std::this_thread::sleep_for(nap);
  }
}

void Jobs::post(const SearchStats& search_stats) {
  if (!is_alone()) pool_.post({search_stats, worker_.cpu_seconds() - cpu_seconds_before_});
}

void Jobs::publish(const std::string& message) {
  const Heading heading{own(), message.size()};
  const std::string entry =
      std::string(reinterpret_cast<const char*>(&heading), sizeof heading) + message;
  // One write in append mode, so that no other job's bytes come between.
  if (write(journal_, entry.data(), entry.size()) != std::ssize(entry))
    fail_system("write to the other jobs");
  common_->bytes_published += entry.size();
}

std::vector<std::string> Jobs::news() {
  const auto read = [this](void* to, std::size_t bytes) {
    if (pread(journal_, to, bytes, static_cast<off_t>(bytes_read_)) != static_cast<ssize_t>(bytes))
      fail_system("read from the other jobs");
    bytes_read_ += bytes;
  };
  std::vector<std::string> messages;
  // Appends happen one after the other, so a message that begins below this count is whole.
  while (bytes_read_ < common_->bytes_published) {
    Heading heading;
    read(&heading, sizeof heading);
    std::string message(heading.bytes, '\0');
    read(message.data(), message.size());
    if (heading.author != own()) messages.push_back(std::move(message));
  }
  return messages;
}

}  // namespace hookproof
