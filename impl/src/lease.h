// Undoes changes when it ends.
#pragma once

#include <c10/util/Exception.h>

#include <functional>
#include <utility>
#include <vector>

namespace hookchain::detail {

/// Runs its undo functions in reverse order when it is destroyed or assigned to. An exception in
/// one of them then becomes a warning.
class [[nodiscard]] Lease {
 public:
  Lease() = default;
  Lease(Lease&& other) noexcept : undos_(std::exchange(other.undos_, {})) {}
  Lease& operator=(Lease other) noexcept {
    undos_.swap(other.undos_);
    return *this;
  }
  ~Lease() {
    while (!undos_.empty()) {
      try {
        end();
      } catch (const std::exception& error) {
        TORCH_WARN("hookchain: a weight could not be put back: ", error.what());
      }
    }
  }

  void add(std::function<void()> undo) { undos_.push_back(std::move(undo)); }
  /// Runs the undo functions now. If one throws, the others are left for the destructor.
  void end() {
    while (!undos_.empty()) {
      const std::function<void()> undo = std::move(undos_.back());
      undos_.pop_back();
      undo();
    }
  }

 private:
  std::vector<std::function<void()>> undos_;
};

}  // namespace hookchain::detail
