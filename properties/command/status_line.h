// Shows a search's progress on stderr. On a terminal it rewrites one line, and elsewhere it prints
// a new line now and then.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>

namespace hookproof {

class StatusLine {
 public:
  explicit StatusLine(std::string subject);
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  /// Erases the line from the terminal, to make room for other output.
  ~StatusLine();

  void update(double seconds, std::size_t programs, std::size_t findings,
              const std::string& more = "");

 private:
  std::string subject_;
  /// A fork of this process shows nothing.
  pid_t owner_;
  bool on_terminal_;
  /// Zero until a line has been shown.
  double shown_at_ = 0;
};

}  // namespace hookproof
