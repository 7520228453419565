// Changes that are undone when a scope ends, even if an exception ends it.
#pragma once

#include <utility>
#include <vector>

namespace hookproof {

/// Gives a variable another value for a while.
template <class T>
class Temporarily {
 public:
  Temporarily(T& variable, T value) : variable_(variable), before_(variable) { variable = value; }
  Temporarily(const Temporarily&) = delete;
  Temporarily& operator=(const Temporarily&) = delete;
  ~Temporarily() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

/// Keeps an item on top of a stack for a while.
template <class T>
class Pushed {
 public:
  Pushed(std::vector<T>& stack, T item) : stack_(stack) { stack.push_back(std::move(item)); }
  Pushed(const Pushed&) = delete;
  Pushed& operator=(const Pushed&) = delete;
  ~Pushed() { stack_.pop_back(); }

 private:
  std::vector<T>& stack_;
};

}  // namespace hookproof
