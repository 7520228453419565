#include "properties/command/status_line.h"

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string_view>
#include <utility>

#include "model/program/printable.h"
#include "properties/report/describe.h"

namespace hookproof {
namespace {

constexpr double seconds_on_terminal = 0.1;
constexpr double seconds_before_an_activity = 2;
constexpr double seconds_in_log = 5;
constexpr std::size_t longest_subject_bytes = 40;
constexpr std::string_view erase_line = "\r\033[K";

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (!kind || std::string_view(kind) != "dumb");
}

}  // namespace

StatusLine::StatusLine(std::string subject)
    : subject_(std::move(subject)), owner_(getpid()), on_terminal_(is_terminal()) {
  // A sweep may be a list of hundreds of names.
  if (const std::size_t comma = subject_.find(',', longest_subject_bytes);
      comma != std::string::npos)
    subject_.replace(comma + 1, std::string::npos, "...");
}

void StatusLine::begin(std::string activity) {
  text_ = std::move(activity);
  offset_seconds_ = -watch_.seconds();
  next_at_ = on_terminal_ ? seconds_before_an_activity : seconds_in_log;
}

void StatusLine::update(double seconds, std::size_t programs, std::size_t findings,
                        const std::string& more) {
  say(seconds, counted(programs, "program") + ", " + counted(findings, "new finding") + more);
}

void StatusLine::say(double seconds, std::string text) {
  if (text_.empty()) next_at_ = on_terminal_ ? seconds_on_terminal : seconds_in_log;
  offset_seconds_ = seconds - watch_.seconds();
  text_ = std::move(text);
  tick();
}

void StatusLine::tick() {
  if (text_.empty()) return;
  const double seconds = watch_.seconds() + offset_seconds_;
  if (seconds < next_at_ || getpid() != owner_) return;
  // An overnight run should not fill a log, so the lines there grow further apart.
  next_at_ = seconds + (on_terminal_ ? seconds_on_terminal : std::max(seconds_in_log, seconds / 4));
  is_shown_ = true;
  const std::string line = std::to_string(static_cast<long>(seconds)) + " s, " + text_;
  std::cerr << (on_terminal_ ? std::string(erase_line) + line
                             : printable("hookproof: " + subject_ + ": " + line + "\n"));
}

void StatusLine::note(const std::string& text) {
  if (std::exchange(is_shown_, false) && on_terminal_) std::cerr << erase_line;
  std::cerr << printable("hookproof: " + subject_ + ": " + text + "\n");
}

void StatusLine::end() {
  text_.clear();
  if (std::exchange(is_shown_, false) && on_terminal_ && getpid() == owner_)
    std::cerr << erase_line;
}

}  // namespace hookproof
