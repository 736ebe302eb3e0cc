#pragma once

#include <chrono>
#include <functional>
#include <stop_token>

#include "cofactor/runtime/status.h"

namespace cofactor {

// While it lives, every run on this thread can be stopped before a node, a stage or an iteration of
// a loop, also inside a kernel. The run then returns the reason, and its session is ready for the
// next. Any other node that has started is finished first, and on a GPU so is all that is queued.
// Scopes nest, and any of them can stop a run.
class CancellationScope {
 public:
  // `reason` is called on this thread, and often. Its first error is final.
  explicit CancellationScope(std::function<absl::Status()> reason);
  // Stops with Cancelled once any thread has requested it.
  explicit CancellationScope(std::stop_token token);
  // Stops with DeadlineExceeded once this much time has passed.
  explicit CancellationScope(std::chrono::duration<double> limit);
  CancellationScope(const CancellationScope&) = delete;
  CancellationScope& operator=(const CancellationScope&) = delete;
  ~CancellationScope() { innermost_ = outer_; }

  // Why the work of this thread has to stop, or OK.
  static absl::Status Check() {
    return innermost_ == nullptr ? absl::OkStatus() : innermost_->Ask();
  }

  static bool HasTimeLimit();

  // For a thread that waits for kernels: sets the alarm of their stream if they have to stop.
  static void SoundAlarmIfStopped(int* alarm) noexcept;

 private:
  absl::Status Ask();

  static constinit thread_local CancellationScope* innermost_;

  CancellationScope* outer_;
  std::function<absl::Status()> reason_;
  absl::Status status_;
  bool is_time_limit_ = false;
};

// What a run returns that has used up its time.
absl::Status OutOfTime(std::chrono::duration<double> limit);

}  // namespace cofactor
