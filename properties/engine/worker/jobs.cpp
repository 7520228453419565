#include "properties/engine/worker/jobs.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <iostream>
#include <thread>

#include "model/program/printable.h"

namespace hookproof {
namespace {

constexpr std::chrono::microseconds nap{500};
constexpr std::chrono::seconds time_to_give_up{10};

/// What comes before each message in the journal.
struct Heading {
  std::size_t author = 0;
  std::size_t bytes = 0;
};

}  // namespace

struct Jobs::Common {
  std::atomic<std::size_t> unclaimed = 0;
  std::atomic<std::size_t> bytes_published = 0;
  std::atomic<bool> is_called_off = false;
};

struct Jobs::Member {
  std::atomic<std::size_t> position = 0;
  std::atomic<double> cpu_seconds = 0;
  Posted<SearchStats> search_stats;
};

Jobs::Jobs(Worker& worker, std::size_t count) : worker_(worker), common_(share<Common>()) {
  for (std::size_t i = 0; i < count; ++i) members_.push_back(share<Member>());
  if (is_alone()) return;
  journal_ = memfd_create("hookproof-jobs", MFD_CLOEXEC);
  if (journal_ < 0 || fcntl(journal_, F_SETFL, O_APPEND) != 0) fail_system("connect the jobs");
}

Jobs::~Jobs() {
  for (const pid_t fork : forks_) {
    if (kill(fork, SIGKILL) == 0) waitpid(fork, nullptr, 0);
  }
  if (journal_ >= 0) close(journal_);
}

void Jobs::run(const std::function<void()>& work) {
  const pid_t parent = getpid();
  for (std::size_t job = 1; job < members_.size(); ++job) {
    const pid_t fork = worker_.fork_job();
    if (fork == 0) {
      own_ = job;
      forks_.clear();
      work_in_fork(parent, work);
    }
    forks_.push_back(fork);
  }
  cpu_seconds_before_ = worker_.cpu_seconds();
  work();
  stand_at(std::numeric_limits<std::size_t>::max());
}

void Jobs::work_in_fork(pid_t parent, const std::function<void()>& work) {
  become_child_of(parent);
  cpu_seconds_before_ = worker_.cpu_seconds();
  worker_.stop_when([this, usual = worker_.urgency_source()] {
    if (is_called_off()) return Urgency::now;
    return usual ? usual() : Urgency::none;
  });
  int status = 0;
  try {
    const ChildReaper reaper;
    work();
    stand_at(std::numeric_limits<std::size_t>::max());
  } catch (const std::exception& error) {
    std::cerr << "hookproof: " << printable(error.what()) << '\n';
    status = 1;
  }
  _exit(status);
}

void Jobs::look_after_others() {
  if (own_ == 0 && worker_.urgency() == Urgency::now) call_off();
  std::erase_if(forks_, [this](pid_t fork) {
    int status = 0;
    if (waitpid(fork, &status, WNOHANG) == 0) return false;
    if (status != 0 && !is_called_off()) loss_ = "a job " + describe_ending(status);
    if (status != 0) call_off();
    return true;
  });
}

void Jobs::join(const std::function<void()>& meanwhile) {
  using Clock = std::chrono::steady_clock;
  auto deadline = Clock::now() + time_to_give_up;
  for (look_after_others(); !forks_.empty(); look_after_others()) {
    if (!is_called_off()) deadline = Clock::now() + time_to_give_up;
    if (Clock::now() > deadline) break;
    meanwhile();
    std::this_thread::sleep_for(nap);
  }
  worker_.add_cpu_seconds(cpu_seconds_of_others());
}

void Jobs::call_off() { common_->is_called_off = true; }
bool Jobs::is_called_off() const { return common_->is_called_off; }

std::pair<std::size_t, std::size_t> Jobs::claim(std::size_t count) {
  if (is_alone()) count = past_programs;
  look_after_others();
  const std::size_t first = common_->unclaimed.fetch_add(count);
  stand_at(first);
  return {first, first + count};
}

void Jobs::stand_at(std::size_t number) { members_[own_]->position = number; }

void Jobs::await_turn() {
  const auto& own = members_[own_];
  // A job that has claimed nothing yet stands at 0, so equal numbers do not hold each other up.
  const auto is_before = [&](const auto& other) { return other->position < own->position; };
  while (std::ranges::any_of(members_, is_before)) {
    look_after_others();
    if (is_called_off()) throw Stopped();
    std::this_thread::sleep_for(nap);
  }
}

void Jobs::post(const SearchStats& search_stats) {
  if (is_alone()) return;
  members_[own_]->search_stats.post(search_stats);
  members_[own_]->cpu_seconds = worker_.cpu_seconds() - cpu_seconds_before_;
}

void Jobs::add_others_to(SearchStats& search_stats) const {
  for (const auto& member : members_) {
    if (member != members_[own_]) search_stats.merge(member->search_stats.read());
  }
}

double Jobs::cpu_seconds_of_others() const {
  double total = 0;
  for (const auto& member : members_)
    total += member == members_[own_] ? 0 : member->cpu_seconds.load();
  return total;
}

void Jobs::publish(const std::string& message) {
  const Heading heading{own_, message.size()};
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
    if (heading.author != own_) messages.push_back(std::move(message));
  }
  return messages;
}

}  // namespace hookproof
