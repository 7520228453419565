// Shows on stderr what a command is doing, once that has taken a while. On a terminal it rewrites
// one line, and elsewhere it prints a new line now and then.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <string>

#include "properties/engine/worker/process.h"

namespace hookproof {

class StatusLine {
 public:
  explicit StatusLine(std::string subject);
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;
  ~StatusLine() { end(); }

  /// Starts the clock for an activity, such as `shrinking`.
  void begin(std::string activity);
  /// Sets the line to a search's progress. `seconds` is the time that the search has taken.
  void update(double seconds, std::size_t programs, std::size_t findings,
              const std::string& more = "");
  /// Does the same for any text.
  void say(double seconds, std::string text);
  /// Prints a line of its own now, which stays.
  void note(const std::string& text);
  /// Shows the line if it is due. Call this again and again during any wait.
  void tick();
  /// Erases the line from the terminal, to make room for other output.
  void end();

 private:
  std::string subject_;
  /// A fork of this process shows nothing.
  pid_t owner_;
  bool on_terminal_;
  /// Empty while there is nothing to show.
  std::string text_;
  Stopwatch watch_;
  /// What is added to the watch's time.
  double offset_seconds_ = 0;
  double next_at_ = 0;
  bool is_shown_ = false;
};

}  // namespace hookproof
