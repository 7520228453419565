#include "properties/command/status_line.h"

#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string_view>
#include <utility>

#include "properties/report/describe.h"

namespace hookproof {
namespace {

constexpr double seconds_on_terminal = 0.1;
constexpr double seconds_in_log = 5;
constexpr std::string_view erase_line = "\r\033[K";

bool is_terminal() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (!kind || std::string_view(kind) != "dumb");
}

}  // namespace

StatusLine::StatusLine(std::string subject)
    : subject_(std::move(subject)), owner_(getpid()), on_terminal_(is_terminal()) {}

void StatusLine::update(double seconds, std::size_t programs, std::size_t findings,
                        const std::string& more) {
  // An overnight run should not fill a log, so the lines there grow further apart.
  const double gap = on_terminal_ ? seconds_on_terminal : std::max(seconds_in_log, shown_at_ / 4);
  if (seconds < shown_at_ + gap || getpid() != owner_) return;
  shown_at_ = seconds;
  const std::string line = std::to_string(static_cast<long>(seconds)) + " s, " +
                           counted(programs, "program") + ", " + counted(findings, "new finding") +
                           more;
  std::cerr << (on_terminal_ ? std::string(erase_line) + line
                             : "hookproof: " + subject_ + ": " + line + "\n");
}

StatusLine::~StatusLine() {
  if (on_terminal_ && shown_at_ > 0) std::cerr << erase_line;
}

}  // namespace hookproof
