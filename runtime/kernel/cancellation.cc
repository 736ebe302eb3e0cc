#include "cofactor/runtime/kernel/cancellation.h"

#include <atomic>

namespace cofactor {

constinit thread_local CancellationScope* CancellationScope::innermost_ = nullptr;

CancellationScope::CancellationScope(std::function<absl::Status()> reason)
    : outer_(std::exchange(innermost_, this)), reason_(std::move(reason)) {}

CancellationScope::CancellationScope(std::stop_token token)
    : CancellationScope([token = std::move(token)] {
        return token.stop_requested() ? absl::CancelledError("the run was cancelled")
                                      : absl::OkStatus();
      }) {}

CancellationScope::CancellationScope(std::chrono::duration<double> limit)
    : CancellationScope([limit, start = std::chrono::steady_clock::now()] {
        return std::chrono::steady_clock::now() - start < limit ? absl::OkStatus()
                                                                : OutOfTime(limit);
      }) {
  is_time_limit_ = true;
}

bool CancellationScope::HasTimeLimit() {
  const CancellationScope* scope = innermost_;
  while (scope != nullptr && !scope->is_time_limit_) scope = scope->outer_;
  return scope != nullptr;
}

absl::Status CancellationScope::Ask() {
  if (status_.ok()) {
    // A run that `reason_` itself starts, as a signal handler may, does not ask again.
    CancellationScope* const asking = std::exchange(innermost_, nullptr);
    status_ = reason_();
    innermost_ = asking;
  }
  return status_.ok() && outer_ != nullptr ? outer_->Ask() : status_;
}

void CancellationScope::SoundAlarmIfStopped(int* alarm) noexcept {
  try {
    if (!Check().ok()) std::atomic_ref<int>{* alarm} = 1;
  } catch (...) {
    std::atomic_ref<int>{* alarm} = 1;  // the run asks again, from where an exception can get out
  }
}

absl::Status OutOfTime(std::chrono::duration<double> limit) {
  return absl::DeadlineExceededError(
      absl::StrCat("the time limit of ", limit.count(), " s has passed"));
}

}  // namespace cofactor
